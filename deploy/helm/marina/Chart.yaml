apiVersion: v2
name: marina
description: YAWL in the cloud, on a PostgreSQL of your own
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
