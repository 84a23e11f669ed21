package hollow

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
)

const userData = `## template: jinja
#cloud-config
write_files:
  - path: /run/kubeadm/kubeadm-join-config.yaml
    content: |
      ---
      discovery:
        bootstrapToken:
          token: abcdef.0123456789abcdef
      nodeRegistration:
        kubeletExtraArgs:
        - {name: cloud-provider, value: external}
        - {name: node-labels, value: "a=b,c=d"}
        taints:
        - {key: first, effect: NoSchedule}
`

func TestReadJoin(t *testing.T) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(userData))
	require.NoError(t, err)
	require.NoError(t, writer.Close())

	for _, data := range []string{userData, base64.StdEncoding.EncodeToString(packed.Bytes())} {
		j, err := readJoin(data)
		require.NoError(t, err)
		assert.Equal(t, "abcdef.0123456789abcdef", j.Discovery.BootstrapToken.Token)
		set, err := j.labels()
		assert.NoError(t, err)
		assert.Equal(t, labels.Set{"a": "b", "c": "d"}, set)
		assert.Len(t, j.taints(), 2)
	}
}

func TestNodeCannotJoinWithoutWhatKubeadmNeeds(t *testing.T) {
	_, err := readJoin("#cloud-config\nruncmd: [kubeadm]\n")
	assert.ErrorContains(t, err, "does not write")
	_, err = readJoin(strings.Replace(userData, "abcdef.0123456789abcdef", "", 1))
	assert.ErrorContains(t, err, "no bootstrap token")
}
