// Package csr approves kubelets' serving certificates, which Kubernetes itself never does, since only
// the infrastructure knows a node's addresses.
package csr

import (
	"context"
	"errors"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/machineindex"
	"github.com/werft-capi/werft/infrastructure/internal/workload"
)

const (
	nodeUserPrefix = "system:node:"
	nodeIndex      = "waitingNode"
)

// Task approves or denies the requests of nodes that have a machine, and leaves all others alone.
func Task() workload.Task {
	return workload.Task{
		Name:      "csr",
		Kind:      &certificatesv1.CertificateSigningRequest{},
		NodeName:  waitingNode,
		Enabled:   func(*infrav1.HetznerCluster) bool { return true },
		Reconcile: decideAll,
	}
}

// Index is what Task needs in each workload cluster's cache.
func Index() clustercache.CacheOptionsIndex {
	return clustercache.CacheOptionsIndex{
		Object:       &certificatesv1.CertificateSigningRequest{},
		Field:        nodeIndex,
		ExtractValue: func(obj client.Object) []string { return []string{waitingNode(obj)} },
	}
}

// Trim leaves only the metadata of a request that is decided. It is for the caches of workload clusters.
func Trim(request *certificatesv1.CertificateSigningRequest) {
	if len(request.Status.Conditions) > 0 {
		request.Spec, request.Status = certificatesv1.CertificateSigningRequestSpec{}, certificatesv1.CertificateSigningRequestStatus{}
	}
}

// waitingNode returns the node that waits for a serving certificate with this request, or nothing.
func waitingNode(obj client.Object) string {
	request, ok := obj.(*certificatesv1.CertificateSigningRequest)
	if !ok || request.Spec.SignerName != certificatesv1.KubeletServingSignerName || len(request.Status.Conditions) > 0 {
		return ""
	}
	if node, isNode := strings.CutPrefix(request.Spec.Username, nodeUserPrefix); isNode {
		return node
	}
	return ""
}

func decideAll(ctx context.Context, c client.Client, machine machineindex.Machine) error {
	var requests certificatesv1.CertificateSigningRequestList
	if err := c.List(ctx, &requests, client.MatchingFields{nodeIndex: machine.NodeName}); err != nil {
		return fmt.Errorf("listing certificate signing requests: %w", err)
	}
	errs := make([]error, len(requests.Items))
	for i := range requests.Items {
		errs[i] = decide(ctx, c, &requests.Items[i], machine)
	}
	return errors.Join(errs...)
}

func decide(ctx context.Context, c client.Client, request *certificatesv1.CertificateSigningRequest, machine machineindex.Machine) error {
	decision := certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
		Reason: "MatchesMachine", Message: "werft-hetzner found these names and addresses on the node's machine",
	}
	invalid := validate(request.Spec, machine)
	if invalid != nil {
		decision.Type, decision.Reason, decision.Message = certificatesv1.CertificateDenied, "DoesNotMatchMachine", "werft-hetzner: "+invalid.Error()
	}
	request.Status.Conditions = append(request.Status.Conditions, decision)
	log := ctrl.LoggerFrom(ctx).WithValues("CertificateSigningRequest", klog.KObj(request))
	switch err := c.SubResource("approval").Update(ctx, request); {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err): // The watch brings the newer version.
	case err != nil:
		return fmt.Errorf("deciding certificate signing request %s: %w", request.Name, err)
	case invalid != nil:
		log.Info("Denied the kubelet's serving certificate", "reason", invalid.Error())
	default:
		log.Info("Approved the kubelet's serving certificate")
	}
	return nil
}
