# helm install polexc charts/polexc ... --values certs/cert-manager.yaml
tls:
  mode: cert-manager
  # The issuer must fill in ca.crt, as the CA and Vault issuers do. Leave it out to get a private CA from the chart.
  issuerRef: {kind: ClusterIssuer, name: internal-ca}
