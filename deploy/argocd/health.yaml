# Tells Argo CD how a CelldFleet stands. Merge it into Argo CD's settings:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.celld.eric.dev_CelldFleet: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, blocked, routing = conditions.Ready, conditions.Blocked, conditions.RoutingReady

    local function health(word, condition)
      return {status = word, message = condition.reason .. ": " .. (condition.message or "")}
    end

    if not (ready and blocked) or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the controller to see the latest spec"}
    elseif blocked.reason == "MaintenancePaused" then
      return health("Suspended", blocked)
    elseif blocked.status == "True" then
      return health("Degraded", blocked)
    elseif routing and routing.status == "False" and routing.reason ~= "RemovingRoute" then
      return health("Degraded", routing)
    elseif ready.status ~= "True" or ready.reason ~= "Provisioned" then
      -- Ready alone is also true between two steps of a rollout.
      return health("Progressing", ready)
    elseif routing and routing.status ~= "True" then
      return health("Progressing", routing)
    end
    return health("Healthy", ready)
