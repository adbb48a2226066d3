#!/bin/sh
# Runs the real helm. For `helm template`, it also reports the chart and the namespace to command.rs.

# The real helm can itself be a wrapper that searches PATH.
PATH=$POLEXC_HELM_PATH
is_template='' namespace='' previous=''
for argument; do
  case $previous in -n | --namespace) namespace=$argument ;; esac
  case $argument in
    template) is_template=1 ;;
    --namespace=*) namespace=${argument#*=} ;;
    *)
      if [ -n "$is_template" ] && [ -f "$argument/Chart.yaml" ]; then
        (CDPATH='' cd -P -- "$argument" && pwd) >>"$0.charts"
      fi
      ;;
  esac
  previous=$argument
done
if [ -z "$is_template" ] || [ -z "$namespace" ]; then exec "$POLEXC_HELM" "$@"; fi
printf '# polexc-release-namespace: %s\n' "$namespace"
"$POLEXC_HELM" "$@" || exit
printf '# polexc-release-namespace:\n'
