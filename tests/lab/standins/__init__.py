"""Stand-ins for the kubelets and the CSI provisioner. Nothing runs; only API objects change."""
