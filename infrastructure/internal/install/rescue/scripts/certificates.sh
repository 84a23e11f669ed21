# Says what a renewal of the control plane's certificates would lack, and prints the API server's.
pki=/etc/kubernetes/pki
for program in kubeadm curl; do
  command -v "$program" >/dev/null || echo "missing $program"
done
for file in "$pki/ca.key" "$pki/apiserver.crt" /etc/kubernetes/manifests/kube-apiserver.yaml; do
  [ -f "$file" ] || echo "missing $file"
done
if [ -f "$pki/apiserver.crt" ]; then sed 's/^/certificate /' "$pki/apiserver.crt"; fi
