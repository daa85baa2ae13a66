# Keeps other schedulers' pods off the nodes tainted berth/managed:NoSchedule, by refusing them the toleration.
# Edit the two lists below, then: kubectl apply -f fenced-pool.yaml. See docs/scale-up.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-fenced-pool
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  variables:
    # BERTH_SCHEDULER_NAMES, and the name under which placeholders wait for no scheduler.
    - name: schedulers
      expression: "['berth', 'berth-placeholder']"
    - name: exemptNamespaces
      expression: "['kube-system']"
    # For the pod and, in an update, the pod as it was. An empty key or effect matches any.
    - name: tolerates
      expression: >-
        [object, oldObject].map(pod, pod != null && pod.spec.?tolerations.orValue([]).exists(each,
          each.?key.orValue('') in ['', 'berth/managed'] && each.?effect.orValue('') in ['', 'NoSchedule']))
    # The API server accepts this annotation only on a pod that is already bound.
    - name: isMirror
      expression: "'kubernetes.io/config.mirror' in object.metadata.?annotations.orValue({})"
    # Anyone can write an owner, so it counts only from the controller, or from one who may make DaemonSets.
    - name: isDaemon
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.kind == 'DaemonSet' && owner.apiVersion == 'apps/v1' && owner.?controller.orValue(false))
        && (authorizer.group('apps').resource('daemonsets').subresource('status')
              .namespace(request.namespace).check('update').allowed()
          || authorizer.group('apps').resource('daemonsets')
              .namespace(request.namespace).check('create').allowed())
  validations:
    # A pod that had the toleration before the policy came can still be labelled, and lose its finalizers.
    - expression: >-
        !variables.tolerates[0] || variables.tolerates[1]
        || object.spec.schedulerName in variables.schedulers
        || request.namespace in variables.exemptNamespaces
        || variables.isMirror || variables.isDaemon
      reason: Forbidden
      message: >-
        only Berth's pods may tolerate the taint berth/managed:NoSchedule: set spec.schedulerName to Berth's,
        or drop the toleration (one with no key tolerates every taint)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-fenced-pool
spec:
  policyName: berth-fenced-pool
  validationActions: [Deny]
