package hollow

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// CloudTaint is on a Node until it is initialised, if its kubelet has an external cloud provider.
const CloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

const (
	joinConfigPath = "/run/kubeadm/kubeadm-join-config.yaml"
	archiveStart   = "Content-Type: multipart/"
)

// join is what a hollow node reads of kubeadm's JoinConfiguration.
type join struct {
	ControlPlane *struct{} `json:"controlPlane"`
	Discovery    struct {
		BootstrapToken struct {
			Token string `json:"token"`
		} `json:"bootstrapToken"`
	} `json:"discovery"`
	NodeRegistration struct {
		Taints           []corev1.Taint `json:"taints"`
		KubeletExtraArgs []argument     `json:"kubeletExtraArgs"`
	} `json:"nodeRegistration"`
}

type argument struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// readJoin finds the join configuration in a server's user data.
func readJoin(userData string) (*join, error) {
	text, err := unpack(userData)
	if err != nil {
		return nil, fmt.Errorf("unpacking the user data: %w", err)
	}
	if bytes.HasPrefix(text, []byte(archiveStart)) {
		if text, err = bootstrapPart(text); err != nil {
			return nil, fmt.Errorf("looking for the bootstrap data in the archive: %w", err)
		}
	}
	type file struct {
		Path    string `json:"path"`
		Content string `json:"content"`
	}
	var cloudConfig struct {
		Files []file `json:"write_files"`
	}
	if err := yaml.Unmarshal(text, &cloudConfig); err != nil {
		return nil, fmt.Errorf("reading the user data: %w", err)
	}
	i := slices.IndexFunc(cloudConfig.Files, func(f file) bool { return f.Path == joinConfigPath })
	if i < 0 {
		return nil, errors.New("the user data does not write " + joinConfigPath)
	}
	var j join
	if err := yaml.Unmarshal([]byte(cloudConfig.Files[i].Content), &j); err != nil {
		return nil, fmt.Errorf("reading %s: %w", joinConfigPath, err)
	}
	if j.Discovery.BootstrapToken.Token == "" {
		return nil, errors.New(joinConfigPath + " has no bootstrap token")
	}
	return &j, nil
}

// unpack undoes base64 and gzip, as cloud-init does at Hetzner.
func unpack(userData string) ([]byte, error) {
	if strings.HasPrefix(userData, "#") || strings.HasPrefix(userData, archiveStart) {
		return []byte(userData), nil
	}
	packed, err := base64.StdEncoding.DecodeString(userData)
	if err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

// bootstrapPart returns the first part of a MIME archive that is no script or boot hook of the node set-up.
func bootstrapPart(archive []byte) ([]byte, error) {
	message, err := mail.ReadMessage(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	_, parameters, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	parts := multipart.NewReader(message.Body, parameters["boundary"])
	for {
		part, err := parts.NextPart()
		if err != nil {
			return nil, err
		}
		if kind, _, _ := strings.Cut(part.Header.Get("Content-Type"), ";"); kind != "text/x-shellscript" && kind != "text/cloud-boothook" {
			return io.ReadAll(part)
		}
	}
}

func (j *join) kubeletFlag(name string) string {
	for _, arg := range j.NodeRegistration.KubeletExtraArgs {
		if arg.Name == name {
			return arg.Value
		}
	}
	return ""
}

func (j *join) labels() (labels.Set, error) {
	return labels.ConvertSelectorToLabelsMap(j.kubeletFlag("node-labels"))
}

func (j *join) taints() []corev1.Taint {
	taints := j.NodeRegistration.Taints
	if j.kubeletFlag("cloud-provider") == "external" {
		taints = append(slices.Clip(taints), corev1.Taint{Key: CloudTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}
