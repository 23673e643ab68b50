package rddengine

import "container/list"

// broadcastPartition stands for a broadcast in a cache key.
const broadcastPartition = -1

// memory holds an executor's cached partitions, and evicts the least recently used.
type memory struct {
	free    int
	entries map[part]*list.Element
	order   list.List // of *entry, oldest first
	task    int       // counts tasks; what the current one has used stays
	evicted []part    // since the last report
}

type entry struct {
	key    part
	value  any
	size   int
	digest uint64
	usedBy int
}

func (m *memory) get(key part) *entry {
	element := m.entries[key]
	if element == nil {
		return nil
	}
	m.order.MoveToBack(element)
	e := element.Value.(*entry)
	e.usedBy = m.task
	return e
}

// reserve takes room for a partition. It spares the other partitions of the
// same RDD: evicting them in turn would leave none there when it is read again.
func (m *memory) reserve(key part, size int) bool {
	var victims []part
	gained := 0
	for element := m.order.Front(); element != nil && m.free+gained < size; element = element.Next() {
		if e := element.Value.(*entry); e.usedBy != m.task && e.key.Node != key.Node {
			victims, gained = append(victims, e.key), gained+e.size
		}
	}
	if m.free+gained < size {
		return false
	}
	for _, victim := range victims {
		m.remove(victim)
	}
	m.evicted, m.free = append(m.evicted, victims...), m.free-size
	return true
}

// put stores an entry whose size has been reserved.
func (m *memory) put(e *entry) {
	m.remove(e.key)
	e.usedBy, m.entries[e.key] = m.task, m.order.PushBack(e)
}

func (m *memory) remove(key part) {
	if element := m.entries[key]; element != nil {
		m.free += m.order.Remove(element).(*entry).size
		delete(m.entries, key)
	}
}

func (m *memory) drop(node int) {
	for key := range m.entries {
		if key.Node == node {
			m.remove(key)
		}
	}
}
