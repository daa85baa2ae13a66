{{- if dig "routing" "enabled" false .Values.AsMap }}
{{- $served := include "berth.schedulerNames" . | splitList "," }}
{{- $target := .Values.routing.schedulerName | default (.Values.schedulerNames | default (list "berth") | first) }}
{{- if .Values.shadow }}
{{- fail "routing.enabled would send pods to a shadow, which places none: turn one of the two off" }}
{{- else if or (not (has $target $served)) (eq $target "default-scheduler") }}
{{- fail (printf "set routing.schedulerName to a name that only Berth serves, which %s is not" $target) }}
{{- end }}
{{- /* `helm template` knows no kinds unless it is given --api-versions, and then gets v1. */}}
{{- $version := ternary "" "v1" (.Capabilities.APIVersions.Has "v1/Pod") }}
{{- range list "v1alpha1" "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- if not $version }}
{{- fail "routing.enabled needs MutatingAdmissionPolicy, which this cluster does not serve: it is on from Kubernetes 1.36, and behind a feature gate from 1.32" }}
{{- end }}
{{- $labels := include "berth.labels" (list . "scheduler") }}
{{- /* A request's template must match its pods, or room would be booked where they cannot run. */}}
{{- range $resource, $path := dict "pods" "" "podtemplates" "/template" }}
{{- $name := printf "%s.%s-%s" $.Release.Namespace $.Release.Name $resource }}
{{- $pod := print "object" (replace "/" "." $path) }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchLabels: {berth/managed: "true"}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" $.Release.Namespace | uniq | toJson }}
    # Not Berth's own pods, of any release.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [berth]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: {{ ternary "[CREATE]" "[CREATE, UPDATE]" (eq $resource "pods") }}
        resources: [{{ $resource }}]
  matchConditions:
    - name: names-no-other-scheduler
      expression: >-
        {{ $pod }}.spec.schedulerName in {{ append $served "default-scheduler" | uniq | toJson }}
    - name: has-no-node
      expression: "!has({{ $pod }}.spec.nodeName)"
    - name: is-no-daemon
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet')"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{ $pod }}.spec.schedulerName != 'default-scheduler' ? []
          : [JSONPatch{op: 'replace', path: '{{ $path }}/spec/schedulerName', value: '{{ $target }}'}]
    {{- if dig "fencedPool" true $.Values.routing }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has({{ $pod }}.spec.nodeSelector)
          ? [JSONPatch{op: 'add', path: '{{ $path }}/spec/nodeSelector/berth~1managed', value: 'true'}]
          : [JSONPatch{op: 'add', path: '{{ $path }}/spec/nodeSelector', value: {'berth/managed': 'true'}}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !has({{ $pod }}.spec.tolerations)
          ? [JSONPatch{op: 'add', path: '{{ $path }}/spec/tolerations',
              value: [{'key': 'berth/managed', 'operator': 'Exists', 'effect': 'NoSchedule'}]}]
          : {{ $pod }}.spec.tolerations.exists(each, each.?key.orValue('') == 'berth/managed'
              && each.?operator.orValue('') == 'Exists' && each.?effect.orValue('') == 'NoSchedule') ? []
          : [JSONPatch{op: 'add', path: '{{ $path }}/spec/tolerations/-',
              value: {'key': 'berth/managed', 'operator': 'Exists', 'effect': 'NoSchedule'}}]
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
{{- end }}
