package controller

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// memo is what this process remembers of one config. It only saves requests
// and repeated events: losing it changes no outcome.
type memo struct {
	uid types.UID
	// written is the resource version of our last write.
	written string
	// dataCreated is set until the cache shows the data Secret that we created.
	dataCreated time.Time
	token       tokenCheck

	lockChecked       bool
	warnedLate        bool
	toldAboutUpstream bool
}

// isAheadOf reports whether the cache has yet to see our last write, whose
// event will wake the config again.
func (m *memo) isAheadOf(config client.Object) bool {
	if m.written == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(config.GetResourceVersion(), m.written)
	if err == nil && order < 0 {
		return true
	}
	m.written = ""
	return false
}

// memos needs no lock per memo, because a config is never reconciled twice at once.
type memos struct {
	mu    sync.Mutex
	byKey map[client.ObjectKey]*memo
}

func (m *memos) of(config client.Object) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(config)
	if known := m.byKey[key]; known != nil && known.uid == config.GetUID() {
		return known
	}
	if m.byKey == nil {
		m.byKey = map[client.ObjectKey]*memo{}
	}
	m.byKey[key] = &memo{uid: config.GetUID()}
	return m.byKey[key]
}

func (m *memos) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byKey, key)
}
