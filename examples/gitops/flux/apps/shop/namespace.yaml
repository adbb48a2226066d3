apiVersion: v1
kind: Namespace
metadata:
  # polexc writes the polexc.io/ labels, from the scope and the ledger.
  name: shop
