package userdata_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	ignition "github.com/flatcar/ignition/config/v2_3"
	ign "github.com/flatcar/ignition/config/v2_3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vincent-petithory/dataurl"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/werft-capi/werft/test/cloudinit"
)

// fragments mean something to YAML, jinja, JSON, a URL or a shell. None names a
// variable of cloud-init or a statement, or ends a comment, so they stay text.
var fragments = []string{
	" ", "  ", "\t", "\n", "\n", "\n\n", "\r\n", "\r", "\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\uFEFF", "\uFFFD", "é", "🚢",
	`"`, "'", `\`, `\n`, `\x7b`, ": ", ":", "- ", "#", " #", "|", ">", "&a", "*a", "!!str", "?", "---", "...", "%", "%2F", "+", ",", "[", "]", "@", "`",
	"{", "}", "{{", "}}", "{%s", "%}", "{# ", "{{-", "${#x}", "{{.A}}", "{{ x }}", "{%Y}", "$(x)",
	"null", "~", "yes", "No", "0644", "1e3", "0x1f", "2026-01-01", "<<", "=", "x", "word",
}

func arbitraryStrings(count int) []string {
	random := rand.New(rand.NewPCG(1, 2))
	all := append([]string{strings.Repeat("long key ", 200)}, fragments...)
	for len(all) < count {
		var s strings.Builder
		for range 1 + random.IntN(8) {
			if r := random.Int32N(utf8.MaxRune); random.IntN(10) == 0 && utf8.ValidRune(r) {
				s.WriteRune(r)
			} else {
				s.WriteString(fragments[random.IntN(len(fragments))])
			}
		}
		if !strings.Contains(s.String(), "#}") {
			all = append(all, s.String())
		}
	}
	return all
}

func everyField(s string) spec {
	return spec{
		Files:               []bootstrapv1.File{{Path: s, Owner: s, Permissions: s, Content: s}},
		BootCommands:        []string{s},
		PreKubeadmCommands:  []string{s},
		PostKubeadmCommands: []string{s},
		NTP:                 bootstrapv1.NTP{Servers: []string{s}},
		Mounts:              []bootstrapv1.MountPoints{{s, s}},
		Users: []bootstrapv1.User{{
			Name: s, Gecos: s, Groups: s, HomeDir: s, Shell: s, Passwd: s, PrimaryGroup: s, Sudo: s, SSHAuthorizedKeys: []string{s},
		}},
		DiskSetup: bootstrapv1.DiskSetup{
			Partitions:  []bootstrapv1.Partition{{Device: s}},
			Filesystems: []bootstrapv1.Filesystem{{Device: s, Filesystem: s, Label: s, ReplaceFS: s, ExtraOpts: []string{s}}},
		},
	}
}

func assertEveryField(t *testing.T, want string, c cloudConfig) {
	t.Helper()
	file, user, fs := c.Files[0], c.Users[0], c.Filesystems[0]
	for i, got := range []string{
		file.Path, file.Owner, file.Permissions, file.Content, c.Boot[0], c.commands()[0], c.commands()[1], c.NTP.Servers[0], c.Mounts[0][0], c.Mounts[0][1],
		user.Name, user.Gecos, user.Groups, user.Homedir, user.Shell, user.Passwd, user.PrimaryGroup, user.Sudo, user.Keys[0],
		fs.Device, fs.Filesystem, fs.Label, fs.ReplaceFS, fs.ExtraOpts[0],
	} {
		require.Equal(t, want, got, "field %d", i)
	}
	require.Contains(t, c.Disks, want)
}

func TestAnyStringArrivesUnchangedThroughCloudInit(t *testing.T) {
	t.Parallel()
	strs := arbitraryStrings(300)
	documents := make([]string, len(strs))
	for i, s := range strs {
		documents[i] = render(t, worker(everyField(s)))
		// Some infrastructure providers read the user data themselves, without jinja.
		var config cloudConfig
		require.NoError(t, yaml.Unmarshal([]byte(documents[i]), &config), "%q", s)
		assertEveryField(t, s, config)
	}
	for i, result := range cloudinit.Read(t, documents...) {
		require.Empty(t, result.Error, "%q", strs[i])
		assertEveryField(t, strs[i], decode(t, result))
	}
}

func TestAnyStringArrivesUnchangedAroundAPlaceholder(t *testing.T) {
	t.Parallel()
	strs := arbitraryStrings(600)
	var in spec
	for i, s := range strs {
		in.PreKubeadmCommands = append(in.PreKubeadmCommands, s+"{{ ds.meta_data.awkward }}"+strs[len(strs)-1-i])
	}
	commands := decode(t, cloudinit.Read(t, render(t, worker(in)))[0]).commands()
	for i, s := range strs {
		require.Equal(t, s+cloudinit.Awkward+strs[len(strs)-1-i], commands[i])
	}
}

func parseIgnition(t *testing.T, data string) (ign.Config, map[string]string) {
	t.Helper()
	config, _, err := ignition.Parse([]byte(data))
	require.NoError(t, err)
	contents := map[string]string{}
	for _, file := range config.Storage.Files {
		decoded, err := dataurl.DecodeString(file.Contents.Source)
		require.NoError(t, err)
		contents[file.Path] = string(decoded.Data)
	}
	return config, contents
}

func TestAnyStringArrivesUnchangedThroughIgnition(t *testing.T) {
	t.Parallel()
	for _, s := range arbitraryStrings(300) {
		config, contents := parseIgnition(t, render(t, worker(spec{
			Format:              bootstrapv1.Ignition,
			Files:               []bootstrapv1.File{{Path: "/f" + s, Content: s + "\xff"}},
			PreKubeadmCommands:  []string{s},
			PostKubeadmCommands: []string{s},
			Users:               []bootstrapv1.User{{Name: s, Gecos: s, HomeDir: s, Shell: s, Passwd: s, PrimaryGroup: s, SSHAuthorizedKeys: []string{s}}},
			DiskSetup:           bootstrapv1.DiskSetup{Filesystems: []bootstrapv1.Filesystem{{Device: "/" + s, Filesystem: "ext4", Label: "a", ExtraOpts: []string{s}}}},
		})))
		require.Equal(t, s+"\xff", contents["/f"+s])
		assert.Contains(t, contents["/etc/kubeadm.sh"], " || true\n"+s+"\n")
		assert.True(t, strings.HasSuffix(contents["/etc/kubeadm.sh"], "/tmp/\n"+s+"\n"))
		user, mount := config.Passwd.Users[0], config.Storage.Filesystems[0].Mount
		for _, got := range []string{
			user.Name, user.Gecos, user.HomeDir, user.Shell, *user.PasswordHash, user.PrimaryGroup, string(user.SSHAuthorizedKeys[0]),
			mount.Device[1:], string(mount.Options[0]),
		} {
			require.Equal(t, s, got)
		}
	}
}
