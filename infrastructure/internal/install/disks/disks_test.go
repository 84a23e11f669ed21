package disks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/install/disks"
)

type hints = infrav1.RootDeviceHints

var (
	host = []infrav1.Disk{
		{Name: "sda", WWN: "0x5000c500a1", SerialNumber: "ZA1", Model: "ATA ST4000NM", SizeGB: 4000, Rotational: true},
		{Name: "nvme0n1", WWN: "eui.00b2", SerialNumber: "S2", Model: "SAMSUNG MZVL", SizeGB: 512},
		{Name: "nvme1n1", WWN: "eui.00a3", SerialNumber: "S3", Model: "SAMSUNG MZVL", SizeGB: 512},
		{Name: "sdb", SerialNumber: "USB4", Model: "Stick", SizeGB: 8000, Rotational: true},
	}
	single, mirror = disks.Layout{Level: 1}, disks.Layout{RAID: true, Level: 1}
)

func TestSelect(t *testing.T) {
	for name, c := range map[string]struct {
		hints   *hints
		layout  disks.Layout
		want    []string
		problem string
	}{
		"WWN in another case":     {hints: &hints{WWN: "0X5000C500A1"}, layout: single, want: []string{"0x5000c500a1"}},
		"serial without a WWN":    {hints: &hints{SerialNumber: " usb4 "}, layout: single, want: []string{"serial:USB4"}},
		"size and rotation":       {hints: &hints{MaxSizeGB: 4000, Rotational: new(true)}, layout: single, want: []string{"0x5000c500a1"}},
		"part of a model, twice":  {hints: &hints{Model: "samsung"}, layout: mirror, want: []string{"eui.00a3", "eui.00b2"}},
		"no hints":                {layout: single, problem: "is not set"},
		"empty hints":             {hints: &hints{Model: " "}, layout: mirror, problem: "is not set"},
		"two fit, one is needed":  {hints: &hints{Model: "samsung"}, layout: single, problem: "exactly one must"},
		"part of a WWN":           {hints: &hints{WWN: "eui.00"}, layout: single, problem: "no disk has the WWN"},
		"hints that disagree":     {hints: &hints{WWN: "eui.00b2", Rotational: new(true)}, layout: single, problem: "does not match the other hints"},
		"a RAID member missing":   {hints: &hints{Raid: infrav1.RaidHints{WWN: []string{"eui.00b2", "eui.00a3", "gone"}}}, layout: mirror, problem: `"gone"`},
		"one disk named twice":    {hints: &hints{Raid: infrav1.RaidHints{WWN: []string{"eui.00b2", "EUI.00B2"}}}, layout: mirror, problem: "needs 2 disks"},
		"too few for the level":   {hints: &hints{Rotational: new(false)}, layout: disks.Layout{RAID: true, Level: 5}, problem: "needs 3 disks"},
		"nothing is large enough": {hints: &hints{MinSizeGB: 9000}, layout: single, problem: "no disk matches"},
	} {
		t.Run(name, func(t *testing.T) {
			chosen, err := disks.Select(host, c.hints, c.layout)
			if c.problem != "" {
				assert.ErrorContains(t, err, c.problem)
				assert.Empty(t, chosen)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, disks.IDs(chosen))
		})
	}
}

func TestDisksThatCannotBeToldApartAreRefused(t *testing.T) {
	for _, all := range [][]infrav1.Disk{
		{{Name: "sda", SizeGB: 1}},
		{{Name: "sda", WWN: "0x0", SizeGB: 1}, {Name: "sdb", WWN: "0x0", SizeGB: 2}},
	} {
		_, err := disks.Select(all, &hints{MaxSizeGB: 1}, single)
		assert.Error(t, err)
	}
}

func TestTheSuggestedHintCanBePasted(t *testing.T) {
	for _, layout := range []disks.Layout{single, mirror} {
		_, err := disks.Select(host, nil, layout)
		var pasted infrav1.HetznerBareMetalHostSpec
		require.NoError(t, yaml.UnmarshalStrict([]byte(err.Error()[strings.LastIndex(err.Error(), "rootDeviceHints:"):]), &pasted))
		chosen, err := disks.Select(host, pasted.RootDeviceHints, layout)
		require.NoError(t, err)
		assert.EqualValues(t, 512, chosen[0].SizeGB)
	}
}

func TestToErase(t *testing.T) {
	for annotation, want := range map[string]int{"": 0, " \n": 0, "ALL\n": 4, "EUI.00B2  eui.00a3\n": 2, "serial:usb4": 1} {
		erased, err := disks.ToErase(host, annotation)
		require.NoError(t, err)
		assert.Len(t, erased, want, annotation)
	}
	for _, annotation := range []string{"true", "sda", "all but sda", "eui.00b2 $(reboot)"} {
		erased, err := disks.ToErase(host, annotation)
		assert.Error(t, err, annotation)
		assert.Empty(t, erased)
	}
}

func TestWWNIsTakenWithOrWithoutItsPrefix(t *testing.T) {
	for wwn, want := range map[string]infrav1.Disk{
		"00b2": host[1], "00B2": host[1], "0x00b2": host[1], "nvme-eui.00b2": host[1],
		"5000c500a1": host[0], "naa.5000C500A1": host[0], "wwn-0x5000c500a1": host[0], "50:00:c5:00:a1": host[0],
	} {
		chosen, err := disks.Select(host, &hints{WWN: wwn}, single)
		require.NoError(t, err, wwn)
		assert.Equal(t, []infrav1.Disk{want}, chosen, wwn)

		erased, err := disks.ToErase(host, wwn)
		require.NoError(t, err, wwn)
		assert.Equal(t, chosen, erased, wwn)

		adopted, err := disks.ByID(host, disks.NamedIDs(&hints{WWN: wwn}))
		require.NoError(t, err, wwn)
		assert.Equal(t, chosen, adopted, wwn)
	}
	chosen, err := disks.Select(host, &hints{Raid: infrav1.RaidHints{WWN: []string{"00b2", "eui.00a3"}}}, mirror)
	require.NoError(t, err)
	assert.Equal(t, []string{"eui.00a3", "eui.00b2"}, disks.IDs(chosen))

	for _, wwn := range []string{"0x", "eui.", ":", "b2"} {
		_, err := disks.Select(host, &hints{WWN: wwn}, single)
		assert.ErrorContains(t, err, "no disk has the WWN", wwn)
	}
	twins := append([]infrav1.Disk{{Name: "sdc", WWN: "0x00b2", SizeGB: 1}}, host...)
	_, err = disks.Select(twins, &hints{Raid: infrav1.RaidHints{WWN: []string{"00b2", "00a3"}}}, mirror)
	assert.ErrorContains(t, err, "cannot be told apart")
}

func TestNoAdviceToOverwriteADiskThatTheHintsRuleOut(t *testing.T) {
	for _, layout := range []disks.Layout{single, mirror} {
		for _, wrong := range []hints{
			{WWN: "0x5000c500a2"}, {SerialNumber: "ZA2"}, {Model: "Toshiba"}, {MinSizeGB: 9000},
			{WWN: "0x5000c500a1", Rotational: new(false)}, {Raid: infrav1.RaidHints{WWN: []string{"0x5000c500a1", "gone"}}},
		} {
			_, err := disks.Select(host, &wrong, layout)
			require.ErrorContains(t, err, "The disks are")
			assert.NotContains(t, err.Error(), "overwrite")
		}
	}
	_, err := disks.Select(host, &hints{SerialNumber: "ZA1"}, mirror)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "overwrite")

	_, err = disks.Select(host, &hints{Rotational: new(true)}, single)
	assert.ErrorContains(t, err, "To overwrite sda,")
}

func TestRAID10TakesTwoDisksAsInstallimageDoes(t *testing.T) {
	hints := &infrav1.RootDeviceHints{Raid: infrav1.RaidHints{WWN: []string{"0xa", "0xb"}}}
	assert.True(t, disks.Suit(hints, disks.Layout{RAID: true, Level: 10}))
}
