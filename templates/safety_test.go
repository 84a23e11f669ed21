package templates_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func TestEveryLoadBalancerIsProtectedAndEveryHealthCheckAsksTheProvider(t *testing.T) {
	eachFile(t, func(t *testing.T, file string) {
		objects := generate(t, file, nil)
		for _, cluster := range ofKind[infrav1.HetznerCluster](t, objects, "HetznerCluster") {
			assert.True(t, cluster.Spec.ControlPlaneLoadBalancer.DeleteProtection)
		}
		for _, template := range ofKind[infrav1.HetznerClusterTemplate](t, objects, "HetznerClusterTemplate") {
			assert.True(t, template.Spec.Template.Spec.ControlPlaneLoadBalancer.DeleteProtection)
		}
		for _, check := range ofKind[clusterv1.MachineHealthCheck](t, objects, "MachineHealthCheck") {
			assert.True(t, check.Spec.Remediation.TemplateRef.IsDefined(), check.Name)
		}
		for _, class := range ofKind[clusterv1.ClusterClass](t, objects, "ClusterClass") {
			assert.True(t, class.Spec.ControlPlane.HealthCheck.Remediation.TemplateRef.IsDefined())
			for _, workers := range class.Spec.Workers.MachineDeployments {
				assert.True(t, workers.HealthCheck.Remediation.TemplateRef.IsDefined(), workers.Class)
			}
		}
	})
}
