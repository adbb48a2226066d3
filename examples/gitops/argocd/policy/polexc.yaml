ledgerPath: exceptions
scopePath: scope.txt
limit: 5
floatingTags: [main]
teams:
  shop: {namespaces: [shop]}
  platform: {namespaces: ["*"]}
# These let the example render inside polexc's repository. Delete them in yours.
mirrors:
  https://git.example/platform/gitops: ..
  oci://registry.example/polexc/charts/polexc: ../../../../charts/polexc
