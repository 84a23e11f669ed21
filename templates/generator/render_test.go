package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func renderOne(f flavor, source, script string) (string, error) {
	f.source = "one.yaml"
	return render(fstest.MapFS{
		"base/one.yaml":  {Data: []byte(source)},
		"scripts/one.sh": {Data: []byte(script)},
	}, f)
}

func TestScriptsWithTemplateMarkersAreRefused(t *testing.T) {
	for _, line := range []string{`echo "${HOME}"`, `kill $$`, `docker inspect -f '{{.Id}}'`, `printf '{%s}' a`, `echo a{#b`} {
		_, err := renderOne(flavor{}, `[[ script "one.sh" ]]`, "#!/bin/bash\n"+line+"\n")
		require.ErrorContains(t, err, "scripts/one.sh:2: ", line)
	}
}

func TestVariables(t *testing.T) {
	const source = `[[ var "HCLOUD_REGION" ]] [[ var "SSH_KEY_NAME" ]]`

	text, err := renderOne(flavor{}, source, "")
	require.NoError(t, err)
	require.Contains(t, text, "${HCLOUD_REGION:=fsn1} ${SSH_KEY_NAME}")

	text, err = renderOne(flavor{Class: true}, source, "")
	require.NoError(t, err)
	require.Contains(t, text, "fsn1 set-by-a-patch")

	_, err = renderOne(flavor{}, `[[ var "HCLOUD_REGOIN" ]]`, "")
	require.ErrorContains(t, err, "HCLOUD_REGOIN is not listed")
}
