// Command kube-router is kube-router's NetworkPolicy controller alone, for the lab. The whole program links BGP,
// Docker and AWS clients, and takes minutes longer to build.
//
// It has the original's flags and health endpoint, and needs the same permissions, so one manifest runs either.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/signal"
	"sync"
	"syscall"

	"github.com/cloudnativelabs/kube-router/v2/pkg/controllers/netpol"
	"github.com/cloudnativelabs/kube-router/v2/pkg/healthcheck"
	"github.com/cloudnativelabs/kube-router/v2/pkg/options"
	"github.com/spf13/pflag"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	config := options.NewKubeRouterConfig()
	config.AddFlags(pflag.CommandLine)
	pflag.Parse()
	if err := run(config); err != nil {
		log.Fatal(err)
	}
}

func run(config *options.KubeRouterConfig) error {
	if !config.RunFirewall || config.RunRouter || config.RunServiceProxy || config.RunLoadBalancer {
		return errors.New("this build holds only the firewall: pass --run-router=false --run-service-proxy=false")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	restConfig, err := clientcmd.BuildConfigFromFlags(config.Master, config.Kubeconfig)
	if err != nil {
		return err
	}
	clientset, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return err
	}
	health, err := healthcheck.NewHealthController(config)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	running.Add(3)
	go health.RunServer(ctx.Done(), &running)

	factory := informers.NewSharedInformerFactory(clientset, 0)
	core := factory.Core().V1()
	pods, namespaces := core.Pods().Informer(), core.Namespaces().Informer()
	policies := factory.Networking().V1().NetworkPolicies().Informer()
	// The firewall reads none of these, but the original does not start until it has listed them.
	core.Nodes().Informer()
	core.Services().Informer()
	core.Endpoints().Informer()
	factory.Discovery().V1().EndpointSlices().Informer()
	factory.Start(ctx.Done())
	if err := awaitLists(ctx, factory, config); err != nil {
		return err
	}

	iptables, ipsets, err := netpol.NewIPTablesHandlers(config)
	if err != nil {
		return err
	}
	firewall, err := netpol.NewNetworkPolicyController(clientset, config, pods, policies, namespaces, &sync.Mutex{}, iptables, ipsets)
	if err != nil {
		return err
	}
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		pods: firewall.PodEventHandler, namespaces: firewall.NamespaceEventHandler, policies: firewall.NetworkPolicyEventHandler,
	} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	heartbeats := make(chan *healthcheck.ControllerHeartbeat, 16)
	health.SetAlive()
	go health.RunCheck(heartbeats, ctx.Done(), &running)
	go firewall.Run(heartbeats, ctx.Done(), &running)
	running.Wait()
	return nil
}

func awaitLists(ctx context.Context, factory informers.SharedInformerFactory, config *options.KubeRouterConfig) error {
	ctx, cancel := context.WithTimeout(ctx, config.CacheSyncTimeout)
	defer cancel()
	for kind, listed := range factory.WaitForCacheSync(ctx.Done()) {
		if !listed {
			return fmt.Errorf("cannot list %s", kind)
		}
	}
	return nil
}
