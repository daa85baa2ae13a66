# Given to both Berth and kube-scheduler. Between them, the profiles use every argument that Berth honours.
# None disables NodePorts: kube-scheduler forgets a port when one of two pods that share it leaves.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
parallelism: 4
profiles:
  - schedulerName: packing
    plugins:
      multiPoint:
        enabled: [{name: NodeResourcesFit, weight: 4}, {name: TaintToleration}]
        disabled: [{name: ImageLocality}, {name: VolumeZone}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResourceGroups: [example.com]
          scoringStrategy:
            type: MostAllocated
            resources: [{name: example.com/gpu, weight: 5}, {name: cpu, weight: 2}, {name: memory}]
      - name: InterPodAffinity
        args: {hardPodAffinityWeight: 80}
  - schedulerName: ratio
    plugins:
      postFilter:
        disabled: [{name: DefaultPreemption}]
      filter:
        enabled: [{name: NodeResourcesFit}, {name: NodeAffinity}]
      score:
        disabled: [{name: "*"}]
        enabled:
          - {name: NodeResourcesFit, weight: 3}
          - {name: NodeResourcesBalancedAllocation, weight: 2}
          - {name: InterPodAffinity}
    pluginConfig:
      - name: NodeResourcesFit
        args:
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: NodeResourcesFitArgs
          scoringStrategy:
            type: RequestedToCapacityRatio
            resources: [{name: cpu, weight: 3}, {name: memory}, {name: ephemeral-storage, weight: 2}]
            requestedToCapacityRatio:
              shape: [{utilization: 3, score: 0}, {utilization: 40, score: 9}, {utilization: 93, score: 2}]
      - name: NodeResourcesBalancedAllocation
        args:
          resources: [{name: cpu}, {name: memory}, {name: ephemeral-storage}, {name: example.com/gpu}]
      - name: InterPodAffinity
        args: {ignorePreferredTermsOfExistingPods: true}
  - schedulerName: fenced
    plugins:
      filter:
        disabled: [{name: TaintToleration}]
      score:
        enabled: [{name: PodTopologySpread, weight: 7}]
    pluginConfig:
      - name: NodeResourcesFit
        args:
          ignoredResources: [example.com/gpu, cpu]
          scoringStrategy:
            type: LeastAllocated
            resources: [{name: memory, weight: 3}, {name: example.com/gpu, weight: 2}]
      - name: NodeAffinity
        args:
          addedAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions: [{key: rack, operator: NotIn, values: [r1]}]
            preferredDuringSchedulingIgnoredDuringExecution:
              - weight: 30
                preference:
                  matchExpressions: [{key: rank, operator: Gt, values: ["2"]}]
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints:
            - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
            - {maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, nodeTaintsPolicy: Honor}
      - name: InterPodAffinity
        args: {hardPodAffinityWeight: 0}
