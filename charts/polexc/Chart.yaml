apiVersion: v2
name: polexc
description: Refuses floating container images, with a ledger of exceptions that expire
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, policy, images]
