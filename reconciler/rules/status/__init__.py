"""What a fleet's status and Events say."""
