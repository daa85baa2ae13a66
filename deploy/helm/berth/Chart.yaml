apiVersion: v2
name: berth
description: A Kubernetes scheduler and capacity service that hands out room from one ledger
type: application
version: 0.1.0
appVersion: "0.1.0"
