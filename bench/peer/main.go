// The benchmark's peer: client-go's shared informers for Nodes and Pods, set up the way Karmada sets them up.
//
// Usage: peer KUBECONFIG. KUBE_FEATURE_WatchListClient chooses between a plain and a streaming list.
// It prints a summary once it has synced. Then it answers each line of its input with another summary:
// "recount N" after N recounts, "await N" once it has seen N pod events since it started, and "collect N"
// after N times giving all free memory back.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func slimMetadata(full *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: full.Name, Namespace: full.Namespace, Labels: full.Labels, ResourceVersion: full.ResourceVersion,
	}
}

func slim(item any) (any, error) {
	switch full := item.(type) {
	case *corev1.Pod:
		kept := &corev1.Pod{ObjectMeta: slimMetadata(&full.ObjectMeta)}
		kept.Spec.NodeName, kept.Spec.Overhead = full.Spec.NodeName, full.Spec.Overhead
		kept.Spec.Containers, kept.Spec.InitContainers = full.Spec.Containers, full.Spec.InitContainers
		kept.Status.Phase, kept.Status.Conditions = full.Status.Phase, full.Status.Conditions
		return kept, nil
	case *corev1.Node:
		kept := &corev1.Node{ObjectMeta: slimMetadata(&full.ObjectMeta)}
		kept.Status.Allocatable, kept.Status.Conditions = full.Status.Allocatable, full.Status.Conditions
		return kept, nil
	}
	return item, nil
}

// sums holds CPU in milli-cores, and the rest in whole units.
type sums map[corev1.ResourceName]int64

func scale(name corev1.ResourceName) resource.Scale {
	if name == corev1.ResourceCPU {
		return resource.Milli
	}
	return 0
}

func (total sums) add(list corev1.ResourceList) {
	for name, amount := range list {
		total[name] += amount.ScaledValue(scale(name))
	}
}

func (total sums) shown() map[corev1.ResourceName]string {
	texts := map[corev1.ResourceName]string{}
	for name, amount := range total {
		texts[name] = resource.NewScaledQuantity(amount, scale(name)).String()
	}
	return texts
}

// addPod uses `own` as scratch space, so that a recount allocates nothing for each pod.
func (total sums) addPod(spec *corev1.PodSpec, own sums) {
	clear(own)
	for i := range spec.Containers {
		own.add(spec.Containers[i].Resources.Requests)
	}
	for i := range spec.InitContainers {
		for name, amount := range spec.InitContainers[i].Resources.Requests {
			own[name] = max(own[name], amount.ScaledValue(scale(name)))
		}
	}
	own.add(spec.Overhead)
	for name, amount := range own {
		total[name] += amount
	}
	total[corev1.ResourcePods]++
}

func recount(nodeLister listers.NodeLister, podLister listers.PodLister) object {
	nodes, pods := must(nodeLister.List(labels.Everything())), must(podLister.List(labels.Everything()))
	allocatable, allocated, allocating, scratch := sums{}, sums{}, sums{}, sums{}
	ready := 0
	for _, node := range nodes {
		allocatable.add(node.Status.Allocatable)
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				ready++
			}
		}
	}
	phases := map[corev1.PodPhase]int{}
	for _, pod := range pods {
		phases[pod.Status.Phase]++
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.Spec.NodeName == "":
			allocating.addPod(&pod.Spec, scratch)
		default:
			allocated.addPod(&pod.Spec, scratch)
		}
	}
	podSummary := object{"total": len(pods)}
	for phase, count := range phases {
		podSummary[strings.ToLower(string(phase))] = count
	}
	return object{
		"nodeSummary": object{"totalNum": len(nodes), "readyNum": ready},
		"podSummary":  podSummary,
		"plainLists":  plainLists.Load(),
		"resourceSummary": object{
			"allocatable": allocatable.shown(), "allocated": allocated.shown(), "allocating": allocating.shown(),
		},
	}
}

// client-go falls back on a plain list when a streaming one fails, so the benchmark checks which it got.
var plainLists atomic.Int64

type listCounter struct{ next http.RoundTripper }

func (counter listCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if !request.URL.Query().Has("watch") {
		plainLists.Add(1)
	}
	return counter.next.RoundTrip(request)
}

func main() {
	config := must(clientcmd.BuildConfigFromFlags("", os.Args[1]))
	config.ContentType = runtime.ContentTypeProtobuf
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return listCounter{next} })
	client := must(kubernetes.NewForConfig(config))
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(slim))
	nodes, pods := factory.Core().V1().Nodes().Lister(), factory.Core().V1().Pods().Lister()
	var events atomic.Int64
	must(factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { events.Add(1) },
		UpdateFunc: func(any, any) { events.Add(1) },
		DeleteFunc: func(any) { events.Add(1) },
	}))
	never := make(chan struct{})
	factory.Start(never)
	factory.WaitForCacheSync(never)

	answer := func() { fmt.Println(string(must(json.Marshal(recount(nodes, pods))))) }
	answer()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); answer() {
		var verb string
		var count int64
		must(fmt.Sscan(input.Text(), &verb, &count))
		for verb == "await" && events.Load() < count {
			time.Sleep(20 * time.Millisecond)
		}
		for ; verb == "collect" && count > 0; count-- {
			debug.FreeOSMemory()
		}
		for ; verb == "recount" && count > 1; count-- {
			recount(nodes, pods)
		}
	}
}
