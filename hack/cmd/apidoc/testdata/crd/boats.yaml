---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: fleets.example.com}
spec:
  group: example.com
  names: {kind: Fleet, plural: fleets}
  versions:
    - name: v1
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            boats:
              type: array
              maxItems: 1000000
              items:
                type: object
                required: [name]
                x-kubernetes-validations:
                  - {rule: self.name == oldSelf.name, fieldPath: .name, message: cannot change}
                  - rule: has(self.crew) || has(self.sails)
                properties:
                  name:
                    description: "name is painted as <name>-*,\nor as `<name>`"
                    type: string
                    minLength: 1
                    pattern: ^(a|b)$
                  crew: {type: integer, default: 2, minimum: 0, exclusiveMinimum: true, maximum: 9}
                  sails: {type: array, items: {type: string, enum: [main, jib]}}
                  cargo:
                    type: object
                    additionalProperties:
                      type: object
                      properties:
                        weight: {x-kubernetes-int-or-string: true, pattern: "^[0-9]+k?$"}
                        loaded: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boats.example.com}
spec:
  group: example.com
  names: {kind: Boat, plural: boats, shortNames: [bt]}
  versions:
    - {name: v1alpha1, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - name: v1
      storage: true
      schema:
        openAPIV3Schema:
          description: Boat floats.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [name]
              x-kubernetes-validations:
                - {rule: self.name == oldSelf.name, fieldPath: .name, message: cannot change}
                - rule: has(self.crew) || has(self.sails)
              properties:
                name:
                  description: "name is painted as <name>-*,\nor as `<name>`"
                  type: string
                  minLength: 1
                  pattern: ^(a|b)$
                crew: {type: integer, default: 2, minimum: 0, exclusiveMinimum: true, maximum: 9}
                sails: {type: array, items: {type: string, enum: [main, jib]}}
                cargo:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      weight: {x-kubernetes-int-or-string: true, pattern: "^[0-9]+k?$"}
                      loaded: {type: string, format: date-time}
