package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tailscale/hujson"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
)

var owner = Owner{Name: "ns/hs", ID: "abcd1234"}

// rejecting returns a Check that rejects any policy that contains one of these texts.
func rejecting(texts ...string) Check {
	return func(policy string) (string, error) {
		if i := slices.IndexFunc(texts, func(text string) bool { return strings.Contains(policy, text) }); i >= 0 {
			return "no " + texts[i], nil
		}
		return "", nil
	}
}

func standard(t *testing.T, text string) string {
	t.Helper()
	plain, err := hujson.Standardize([]byte(text))
	require.NoError(t, err)
	return string(plain)
}

func route(source, cidr, tag string) Contribution {
	return Contribution{Source: source, Routes: map[string][]string{cidr: {tag}}}
}

func member(name string, cidr meshv1.CIDR) *meshv1.ClusterMeshMember {
	m := &meshv1.ClusterMeshMember{Spec: meshv1.ClusterMeshMemberSpec{PodCIDRs: []meshv1.CIDR{cidr}}}
	m.Name = name
	return m
}

func TestMergeAddsToTheUsersSections(t *testing.T) {
	east, west, north := member("east", "10.1.0.0/16"), member("west", "10.2.0.0/16"), member("north", "10.3.0.0/16")
	result, err := Merge(Input{
		Owner: owner,
		Base: meshv1.Policy{
			Inline: "\ufeff{\r\n" + `"Tag_Owners": {"tag:a": ["bob@"]}, "hosts": {"db": "10.0.0.1"}, // comment
				"Grants": [{"src": ["bob@"], "dst": ["tag:werft-gone"], "ip": ["22"]}],
				"AutoApprovers": {"Routes": {"10.9.0.0/16": ["tag:a"]}},} // the end`,
			TagOwners: []meshv1.TagOwner{{Tag: "tag:a", Owners: []string{"alice@"}}, {Tag: "tag:b"}},
		},
		Contributions: []Contribution{route("r", "10.9.0.0/16", "tag:b"), ForPair(owner, east, west), ForMember(owner, east), ForPair(owner, east, north)},
	}, rejecting())
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"hosts": {"db": "10.0.0.1"},
		"tagOwners": {"tag:a": ["alice@", "bob@"], "tag:b": [], "tag:werft-east": [], "tag:werft-gone": []},
		"autoApprovers": {"routes": {"10.1.0.0/16": ["tag:werft-east"], "10.9.0.0/16": ["tag:a", "tag:b"]}},
		"grants": [
			{"src": ["bob@"], "dst": ["tag:werft-gone"], "ip": ["22"]},
			{"src": ["tag:werft-east", "10.1.0.0/16"], "dst": ["10.2.0.0/16", "10.3.0.0/16"], "ip": ["*"]}
		]}`, strings.ReplaceAll(standard(t, result.Text), string(owner.Tag("east")), "tag:werft-east"))
}

func TestOwnersAndTheirTagsAreDistinct(t *testing.T) {
	long := strings.Repeat("a", 39) + "." + strings.Repeat("b", 13) + "."
	seen := map[meshv1.Tag]bool{}
	for _, o := range []Owner{owner, {Name: owner.Name}, {Name: owner.Name, ID: "other123"}, {Name: "other/hs", ID: owner.ID}} {
		result, err := Merge(Input{Owner: o}, rejecting())
		require.NoError(t, err)
		assert.Equal(t, o, WriterOf("// edited\n"+result.Text))
		for _, name := range []string{"a.b", "a-b", long + "one", long + "two"} {
			tag := o.Tag(name)
			assert.Regexp(t, `^tag:werft-[a-z0-9-]+$`, tag)
			assert.False(t, seen[tag], "%s of %s", name, o)
			seen[tag] = true
		}
	}
	assert.Zero(t, WriterOf("{}"))
}

// A running mesh would be cut off if its tags or the mark on its policy changed with a release.
func TestTagsAndTheMarkStayTheSame(t *testing.T) {
	assert.EqualValues(t, "tag:werft-east-f71cebad", owner.Tag("east"))
	assert.Equal(t, owner, WriterOf("// Written by werft-mesh for the Headscale ns/hs, owner ID abcd1234. Changes made here are undone.\n{}"))
}

func TestOneBadPairAmongThousandsTakesFewChecks(t *testing.T) {
	var members []*meshv1.ClusterMeshMember
	for i := range 50 {
		members = append(members, member(fmt.Sprint("c", i), meshv1.CIDR(fmt.Sprintf("10.%d.0.0/16", i))))
	}
	in := Input{Owner: owner}
	for i, a := range members {
		for _, b := range members[:i] {
			in.Contributions = append(in.Contributions, ForPair(owner, a, b), ForPair(owner, b, a))
		}
	}
	bad := ForPair(owner, members[7], member("bad", "192.168.0.0/16"))
	in.Contributions = append(in.Contributions, bad)
	checks := 0
	result, err := Merge(in, func(text string) (string, error) {
		checks++
		return rejecting("192.168.")(text)
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{bad.Source: "no 192.168."}, result.Rejections)
	assert.Less(t, checks, 30)
	assert.Equal(t, len(members), strings.Count(result.Text, `"src"`))
}

func TestAPolicyWithoutRulesDeniesEverything(t *testing.T) {
	for _, inline := range []string{"", "{}", `{"acls": []}`, `{"acls": null}`, `{"grants": null}`, `{"GRANTS": []}`, "{", "null"} {
		result, err := Merge(Input{Base: meshv1.Policy{Inline: inline}}, rejecting())
		require.NoError(t, err)
		var sections map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(standard(t, result.Text)), &sections))
		assert.Equal(t, "[]", string(sections["grants"]), inline)
	}
}

func TestInlinePolicyThatCannotBeMergedIsRejected(t *testing.T) {
	for inline, want := range map[string]string{
		`[]`:                           "must be an object",
		`{"acls": [}`:                  "line 1",
		`{"grants": [], "Grants": []}`: `"Grants" appears twice`,
		`{"tagOwners": {"tag:a": [], "tag:a": []}}`: `"tag:a" appears twice`,
		`{"autoApprovers": {"rutes": {}}}`:          `unknown field "rutes"`,
		`{"grants": {}}`:                            `section "grants"`,
	} {
		result, err := Merge(Input{Base: meshv1.Policy{Inline: inline}, LastBase: meshv1.Policy{Inline: `{"hosts": {"last": "10.0.0.1"}}`}}, rejecting())
		require.NoError(t, err)
		assert.Contains(t, result.BaseRejection, want)
		assert.Contains(t, result.Text, `"last"`)
	}
}

func TestTheUsersTestsDecideBetweenBaseAndContribution(t *testing.T) {
	base := meshv1.Policy{Inline: `{"hosts": {"kept": "10.0.0.1"}, "tests": []}`}
	in := Input{Base: base, LastBase: base, Contributions: []Contribution{route("a", "10.1.0.0/16", "tag:a"), route("b", "10.2.0.0/16", "tag:b")}}
	failingWhen := func(fails func(string) bool) Result {
		result, err := Merge(in, func(text string) (string, error) {
			if strings.Contains(text, `"tests"`) && fails(text) {
				return "test failed", nil
			}
			return "", nil
		})
		require.NoError(t, err)
		assert.Contains(t, result.Text, "kept")
		assert.Contains(t, result.Text, "tag:b")
		return result
	}

	forbidden := failingWhen(func(text string) bool { return strings.Contains(text, "tag:a") })
	assert.Equal(t, map[string]string{"a": "test failed"}, forbidden.Rejections)
	assert.Empty(t, forbidden.BaseRejection)

	broken := failingWhen(func(string) bool { return true })
	assert.Empty(t, broken.Rejections)
	assert.Equal(t, "test failed", broken.BaseRejection)
}

func TestAFallbackLetsInNothingThatATestDenied(t *testing.T) {
	last := meshv1.Policy{Inline: `{"tests": [{"src": "a@", "accept": ["gone:80"]}, {"src": "a@", "Accept": ["gone:22"], "deny": ["db:22"]}]}`}
	for _, acceptFails := range []bool{false, true} {
		result, err := Merge(Input{
			Base: meshv1.Policy{Inline: "{"}, LastBase: last, Contributions: []Contribution{route("x", "10.1.0.0/16", "tag:x")},
		}, func(text string) (string, error) {
			if (acceptFails && strings.Contains(text, "gone")) || (strings.Contains(text, "db:22") && strings.Contains(text, "tag:x")) {
				return "test failed", nil
			}
			return "", nil
		})
		require.NoError(t, err)
		assert.NotContains(t, result.Text, "tag:x")
		assert.Contains(t, result.Text, "db:22")
	}
}

func TestAFailedCheckIsNoRejection(t *testing.T) {
	down := errors.New("down")
	in := Input{Contributions: []Contribution{route("a", "10.1.0.0/16", "tag:a"), route("b", "10.2.0.0/16", "tag:bad")}}
	for failAt := 0; ; failAt++ {
		calls := 0
		_, err := Merge(in, func(text string) (string, error) {
			if calls++; calls > failAt {
				return "", down
			}
			return rejecting("tag:bad")(text)
		})
		if calls <= failAt {
			require.NoError(t, err)
			return
		}
		require.ErrorIs(t, err, down)
	}
}

func TestOrderAndBadContributionsChangeNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var good, all []Contribution
		for i := range random.IntN(8) {
			tag := []string{"tag:a", "tag:b", "tag:c", "tag:bad"}[random.IntN(4)]
			c := route(fmt.Sprint(i), fmt.Sprintf("10.%d.0.0/16", random.IntN(3)), tag)
			c.ExitNodeTags, c.Grants = []string{tag}, []Grant{{Src: []string{tag}, Dst: []string{fmt.Sprint(i)}}}
			if all = append(all, c); tag != "tag:bad" {
				good = append(good, c)
			}
		}
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		want, err := Merge(Input{Contributions: good}, rejecting())
		require.NoError(t, err)
		got, err := Merge(Input{Contributions: all}, rejecting("tag:bad"))
		require.NoError(t, err)
		assert.Equal(t, want.Text, got.Text)
		assert.Len(t, got.Rejections, len(all)-len(good))
	}
}
