package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

func renderOne(f flavor, source string) (string, error) {
	f.source = "one.yaml"
	return render(fstest.MapFS{"base/one.yaml": {Data: []byte(source)}}, f)
}

func TestVariables(t *testing.T) {
	const source = `[[ var "HCLOUD_REGION" ]] [[ var "SSH_KEY_NAME" ]]`

	text, err := renderOne(flavor{}, source)
	require.NoError(t, err)
	require.Contains(t, text, "${HCLOUD_REGION:=nbg1} ${SSH_KEY_NAME}")

	text, err = renderOne(flavor{Class: true}, source)
	require.NoError(t, err)
	require.Contains(t, text, "nbg1 set-by-a-patch")

	_, err = renderOne(flavor{}, `[[ var "HCLOUD_REGOIN" ]]`)
	require.ErrorContains(t, err, "HCLOUD_REGOIN is not listed")
}
