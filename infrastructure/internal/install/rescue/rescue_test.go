package rescue

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestParsePrivateKey(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	for form, block := range map[string]*pem.Block{
		"OpenSSH":         must(ssh.MarshalPrivateKey(edKey, "")),
		"PKCS#1":          {Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(rsaKey)},
		"PKCS#8, RSA":     {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(rsaKey))},
		"PKCS#8, Ed25519": {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(edKey))},
		"SEC 1":           {Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(ecKey))},
	} {
		text := string(pem.EncodeToMemory(block))
		for _, saved := range []string{text, strings.TrimSpace(text), "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			_, err := ParsePrivateKey([]byte(saved))
			assert.NoError(t, err, form)
		}
	}

	for _, block := range []*pem.Block{
		must(ssh.MarshalPrivateKeyWithPassphrase(edKey, "", []byte("x"))),
		{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("opaque")},
		{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: []byte("opaque")},
	} {
		_, err := ParsePrivateKey(pem.EncodeToMemory(block))
		assert.ErrorContains(t, err, "passphrase", block.Type)
	}
	_, err := ParsePrivateKey(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(edKey.Public()))))
	assert.ErrorContains(t, err, "holds a public key")
}

func TestQuotedWordsStayText(t *testing.T) {
	for _, word := range []string{"", "it's", `"$(echo no)" \`, "`echo no`", "two\nlines", "'; echo no; '", "* ~ !x"} {
		out, err := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+quote(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(out))
	}
}

func TestURLCannotAddCurlOptions(t *testing.T) {
	assert.Equal(t, `url = "https://a.invalid/\"\ninsecure\\"`+"\n", curlOption("url", "https://a.invalid/\"\ninsecure\\"))
}

func TestParseInventory(t *testing.T) {
	inventory := parseInventory(parseAnswer(`memory 65751044
nic eth0 aa:bb:cc:dd:ee:ff -1 192.0.2.1/32
nic eth0 aa:bb:cc:dd:ee:ff -1 2001:db8::2/64
disk NAME="loop0" TYPE="loop" SIZE="3000000000" VENDOR="" MODEL="" SERIAL="" WWN="" ROTA="0"
disk NAME="sda" TYPE="disk" SIZE="4000787030016" VENDOR="ATA     " MODEL="ST4000 3.5\x22" SERIAL="Z1" WWN="0x5000" ROTA="1"
disk NAME="sdb" TYPE="disk" SIZE="0" VENDOR="AMI" MODEL="Virtual HDisk0" SERIAL="AAAA" WWN="" ROTA="1"
disk NAME="zram0" TYPE="disk" SIZE="8000000000" VENDOR="" MODEL="" SERIAL="" WWN="" ROTA="0"
`))
	assert.Equal(t, infrav1.Hardware{
		MemoryMiB: 64210,
		NICs:      []infrav1.NIC{{Name: "eth0", MAC: "aa:bb:cc:dd:ee:ff", Addresses: []string{"192.0.2.1/32", "2001:db8::2/64"}}},
		Disks:     []infrav1.Disk{{Name: "sda", WWN: "0x5000", SerialNumber: "Z1", Model: `ATA ST4000 3.5"`, SizeGB: 4000, Rotational: true}},
	}, inventory.Hardware)
}

func TestRAIDAcrossHintedAndOtherDisksIsFound(t *testing.T) {
	findings := parseFindings(parseAnswer(`volume sda NAME="/dev/sda" UUID=""
volume sda NAME="/dev/sda1" FSTYPE="linux_raid_member" UUID="shared"
volume sdb NAME="/dev/sdb1" FSTYPE="linux_raid_member" UUID="shared"
volume sdc NAME="/dev/sdc" UUID=""
volume sdc NAME="/dev/sdc1" FSTYPE="linux_raid_member" UUID="data"
volume sdd NAME="/dev/sdd1" FSTYPE="linux_raid_member" UUID="data"
`), []infrav1.Disk{{Name: "sda"}})
	assert.Len(t, findings.Systems, 1)
	assert.Contains(t, findings.Systems["sdb"], "RAID")
}

func TestRedact(t *testing.T) {
	checksum := "sha256:" + strings.Repeat("ab", 32)
	shown := Log{
		"\x1b[01;31mfetching https://me:pw@a.invalid/b.tgz?signature=abc failed\x1b[00m",
		"kubeadm join --token abcdef.0123456789abcdef --certificate-key " + strings.Repeat("cd", 32),
		strings.Repeat("MIIE", 16),
		"Authorization: Bearer xyz",
		"+ echo a line of the bootstrap data",
		"key: short",
		"checksum " + checksum,
	}.Redact("key: short\n  a line of the bootstrap data\n", "")
	assert.Equal(t, `fetching https://[redacted]@a.invalid/b.tgz?[redacted] failed
kubeadm join --token [redacted] --certificate-key [redacted]
[redacted]
Authorization: [redacted]
+ echo [redacted]
key: short
checksum `+checksum, shown)

	long := Log(strings.Split(strings.Repeat(strings.Repeat("é ", 500)+"\n", 500), "\n")).Redact()
	assert.Less(t, len(long), 16<<10)
}

func TestParseStorage(t *testing.T) {
	assert.Equal(t, map[string]Storage{
		"sda": {},
		"sdb": {LVM: true},
		"sdc": {LVM: true, VolumeGroups: []string{"G"}, Arrays: []string{"/dev/md127"}},
		"sdd": {StoppedArray: true},
	}, parseStorage(parseAnswer(`volume sda NAME="/dev/sda" TYPE="disk" FSTYPE="ext4"
volume sdb NAME="/dev/sdb" TYPE="disk" FSTYPE="LVM2_member"
volume sdc NAME="/dev/sdc1" TYPE="part" FSTYPE="linux_raid_member"
volume sdc NAME="/dev/md127" TYPE="raid5" FSTYPE="LVM2_member"
volume sdd NAME="/dev/sdd1" TYPE="part" FSTYPE="linux_raid_member"
volume sdd NAME="/dev/md126" TYPE="md" FSTYPE=""
pv /dev/sdb
pv /dev/md127   G
`)))
}
