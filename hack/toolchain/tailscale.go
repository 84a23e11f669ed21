package toolchain

import "strings"

// unusedTailscaleFeatures is all that a subnet router in the kernel's network stack can do without: DNS, SSH,
// log upload and self-update among them. After an upgrade, this prints the list anew:
//
//	go run tailscale.com/cmd/featuretags --min \
//	  --add=osrouter,advertiseroutes,useroutes,c2n,health,cli,ipnbus,bakedroots,useproxy,unixsocketidentity,linkspeed,listenrawdisco
const unusedTailscaleFeatures = `
	ace acme advertiseexitnode appconnectors aws bird cachenetmap captiveportal capture cliconndiag clientmetrics
	clientupdate cloud colorable completion completion_scripts conn25 dbus debug debugeventbus debugportmapper
	desktop_sessions dns doctor drive flashappliance gro hujsonconf identityfederation iptables kube linuxdnsfight
	logtail netlog netstack networkmanager oauthkey outboundproxy peerapiclient peerapiserver portlist portmapper
	posture qrcodes relayserver remoteconfig resolved routecheck runtimemetrics sdnotify serve serviceclientprefs ssh
	synology syslog syspolicy systray taildrop tailnetlock tap tpm tundevstats useexitnode usermetrics wakeonlan
	webbrowser webclient`

func tailscaled() recipe {
	r := recipe{folder: "tailscale", module: "tailscale.com", main: "tailscale.com/cmd/tailscaled", tags: []string{"ts_include_cli"}}
	for _, feature := range strings.Fields(unusedTailscaleFeatures) {
		r.tags = append(r.tags, "ts_omit_"+feature)
	}
	r.stamps = func(version string) []string {
		number := strings.TrimPrefix(version, "v")
		return []string{"tailscale.com/version.shortStamp=" + number, "tailscale.com/version.longStamp=" + number}
	}
	return r
}
