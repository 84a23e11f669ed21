package controller

import (
	"regexp"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// referencedSecrets returns the Secrets that contentFrom and passwdFrom name in a
// config, or in an object that configs are made from.
func referencedSecrets(object client.Object) []string {
	if class, ok := object.(*clusterv1.ClusterClass); ok {
		return secretsInPatches(class)
	}
	spec := configSpecOf(object)
	var names []string
	for _, file := range spec.Files {
		if name := file.ContentFrom.Secret.Name; name != "" {
			names = append(names, name)
		}
	}
	for _, user := range spec.Users {
		if name := user.PasswdFrom.Secret.Name; name != "" {
			names = append(names, name)
		}
	}
	return names
}

func configSpecOf(object client.Object) *bootstrapv1.KubeadmConfigSpec {
	switch typed := object.(type) {
	case *bootstrapv1.KubeadmConfig:
		return &typed.Spec
	case *bootstrapv1.KubeadmConfigTemplate:
		return &typed.Spec.Template.Spec
	case *controlplanev1.KubeadmControlPlane:
		return &typed.Spec.KubeadmConfigSpec
	case *controlplanev1.KubeadmControlPlaneTemplate:
		return &typed.Spec.Template.Spec.KubeadmConfigSpec
	default:
		return &bootstrapv1.KubeadmConfigSpec{}
	}
}

// secretSource matches the value of contentFrom or passwdFrom in compact JSON.
var secretSource = regexp.MustCompile(`"secret":\{[^{}]*"name":"([a-z0-9.-]+)"`)

// secretsInPatches finds the names that a class's patches spell out. A name that
// depends on a variable shows in the objects that Cluster API makes from the class.
func secretsInPatches(class *clusterv1.ClusterClass) []string {
	var names []string
	for _, patch := range class.Spec.Patches {
		for _, definition := range patch.Definitions {
			for _, operation := range definition.JSONPatches {
				for _, match := range secretSource.FindAllSubmatch(patchValue(operation), -1) {
					names = append(names, string(match[1]))
				}
			}
		}
	}
	return names
}

// patchValue returns compact JSON, or nothing for a template that is not YAML before it is rendered.
func patchValue(operation clusterv1.JSONPatch) []byte {
	var text []byte
	if operation.Value != nil {
		text = operation.Value.Raw
	} else if operation.ValueFrom != nil {
		text = []byte(operation.ValueFrom.Template)
	}
	value, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil
	}
	return value
}
