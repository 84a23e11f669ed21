package corefile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/werft-capi/werft/exp/internal/corefile"
)

// In these texts, what Add inserts stands between « and ».
const kubeadm = `.:53 {
    errors
    health {
       lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa« clusterset.local» {«
       multicluster clusterset.local»
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
       ttl 30
    }
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30 {
       disable success cluster.local« clusterset.local»
       disable denial cluster.local« clusterset.local»
    }
    reload
}
`

func versions(marked string) (without, with string) {
	for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
		if with += part; i%2 == 0 {
			without += part
		}
	}
	return without, with
}

func TestTheZoneComesAndGoesWithoutAnyOtherChange(t *testing.T) {
	for name, marked := range map[string]string{
		"kubeadm's":       kubeadm,
		"CRLF":            strings.ReplaceAll(kubeadm, "\n", "\r\n"),
		"byte order mark": "\uFEFF" + kubeadm,
		"other servers":   "corp.example:53 {\n  forward . 10.0.0.2\n}\n" + kubeadm + "other.local {\n  kubernetes other.local\n}",
		"comments, quotes and placeholders": `# kubernetes x { multicluster clusterset.local
dns://.:{$PORT} { # }
	log . "{remote} # { \" }"
	kubernetes Corp.Internal.« clusterset.local» { # ours«
		multicluster clusterset.local»
		# multicluster clusterset.local
		pods verified
	}
	cache {
		disable denial
		disable success example.org
		disable success corp.internal« clusterset.local» # fresh
	}
}`,
		"keys on two lines": "example.org,\n.:53 {\n kubernetes cluster.local« clusterset.local» {«\n     multicluster clusterset.local»\n }\n}",
		"another set":       ". {\n kubernetes cluster.local set.example« clusterset.local» {\n  multicluster set.example« clusterset.local»\n }\n}",
		"two listeners":     kubeadm + strings.Replace(kubeadm, ":53", ":5353", 1),
	} {
		t.Run(name, func(t *testing.T) {
			without, with := versions(marked)
			assert.False(t, corefile.Serves(without))
			assert.True(t, corefile.Serves(with))
			for _, text := range []string{without, with} {
				added, err := corefile.Add(text)
				require.NoError(t, err)
				assert.Equal(t, with, added)
				assert.Equal(t, without, corefile.Remove(text))
			}
		})
	}
}

func TestAPluginWithoutABlockGetsOne(t *testing.T) {
	added, err := corefile.Add(". {\n  kubernetes cluster.local # ours\n}\n")
	require.NoError(t, err)
	assert.Equal(t, ". {\n  kubernetes cluster.local clusterset.local {\n      multicluster clusterset.local\n  } # ours\n}\n", added)
	assert.Equal(t, ". {\n  kubernetes cluster.local {\n  } # ours\n}\n", corefile.Remove(added))
}

func TestWhatCannotBeChangedSafelyIsRefused(t *testing.T) {
	plain, _ := versions(kubeadm)
	for text, want := range map[string]string{
		"":                         "no kubernetes plugin",
		". {\n import custom/*\n}": "no kubernetes plugin",
		"cluster.local {\n kubernetes cluster.local\n}": "no kubernetes plugin",
		". {\n kubernetes\n}":                           "names no zones",
		". {\n kubernetes cluster.local { ttl 5 }\n}":   "line of the opening brace",
		plain + "}":   "braces",
		plain + "x {": "braces",
		plain + "{ }": "braces",
		plain + "ClusterSet.local.:53 {\n forward . 10.96.0.53\n}": "server block of its own",
	} {
		got, err := corefile.Add(text)
		assert.ErrorContains(t, err, want, text)
		assert.Equal(t, text, got)
		assert.Equal(t, text, corefile.Remove(text))
	}
}

func TestAServerBlockForTheZoneIsTheUsers(t *testing.T) {
	plain, _ := versions(kubeadm)
	text := plain + "clusterset.local:53 {\n kubernetes clusterset.local {\n  multicluster clusterset.local\n }\n}"
	assert.True(t, corefile.Serves(text))
	assert.Equal(t, text, corefile.Remove(text))
}
