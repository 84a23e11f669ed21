resources: [boats.yaml]
patches: [{path: patches.yaml}]
