# BERTH_SCHEDULER_CONFIG=examples/profiles/scheduler.yaml berth up
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  # Fills GPU nodes one by one, and evicts nothing.
  - schedulerName: batch
    plugins:
      postFilter:
        disabled: [{name: DefaultPreemption}]
      score:
        enabled: [{name: NodeResourcesFit, weight: 5}]
        disabled: [{name: NodeResourcesBalancedAllocation}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 10}
              - {name: cpu, weight: 1}
  # Stays off spot nodes, and keeps each workload even over the zones.
  - schedulerName: services
    pluginConfig:
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: example.com/spot, operator: DoesNotExist}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
