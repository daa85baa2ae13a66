# Helm values that put Berth in the place of Neon's scheduler. Install in kube-system: see docs/neonvm.md.

schedulerNames: [autoscale-scheduler]

# Agents call the newest Ready pod in kube-system that has this label.
podLabels:
  name: autoscale-scheduler

# The watermark, the scores and the rest come from the ConfigMap of Neon's own scheduler.
settings:
  neon_config: /etc/neon/autoscale-enforcer-config.json
volumes:
  - name: neon-config
    configMap: {name: scheduler-plugin-config}
volumeMounts:
  - {name: neon-config, mountPath: /etc/neon, readOnly: true}

# The agent protocol has no authentication, so only agents may reach its port.
# /metrics is on the same port: add your Prometheus here, knowing that it could then ask for permits.
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [kube-system, neonvm-system]}
      podSelector:
        matchLabels: {name: autoscaler-agent}
