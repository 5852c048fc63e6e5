apiVersion: v2
name: fleetlog
description: An event-sourced Kubernetes controller for CelldFleet objects that can show its work
type: application
version: 0.1.0
appVersion: 0.1.0
