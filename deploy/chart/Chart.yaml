apiVersion: v2
name: hotbed
description: Runs the Python that AI agents write, in warm, capped pods
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
