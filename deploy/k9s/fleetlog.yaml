# Shortcuts for k9s. Copy this file into ~/.config/k9s/plugins/.
#
# k9s pastes each $VARIABLE in as it is. So none is in the script: they are arguments, which no shell reads.
plugins:
  fleetlog-why:
    shortCut: Shift-W
    description: Why
    scopes: [pods, statefulsets, deployments, daemonsets, jobs, celldfleets]
    command: sh
    background: false
    args:
      - -c
      - &run_then_wait env "$@"; printf '\nPress Enter to return to k9s. '; read -r _
      - sh
      - KUBECONFIG=$KUBECONFIG
      - fleetlog
      - why
      - --context=$CONTEXT
      - --namespace=$NAMESPACE
      - $RESOURCE_NAME/$NAME
  fleetlog-timeline:
    shortCut: Shift-H
    description: Timeline
    scopes: [pods, statefulsets, celldfleets]
    command: sh
    background: false
    args:
      - -c
      - *run_then_wait
      - sh
      - KUBECONFIG=$KUBECONFIG
      - fleetlog
      - timeline
      - --context=$CONTEXT
      - "cluster:"
      - $NAMESPACE/$NAME
