package disk

import (
	"encoding/binary"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
)

// checkPages refuses a Bolt file in which a length or an offset points where it cannot. Bolt would follow
// it, and then run out of memory or hand the garbage collector a wild pointer, neither of which can be recovered.
func checkPages(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return ignoreMissing(err)
	}
	db, err := bbolt.Open(path, 0, &bbolt.Options{Timeout: lockTimeout, ReadOnly: true, PreLoadFreelist: true})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	file, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	size := db.Info().PageSize
	return db.View(func(tx *bbolt.Tx) error {
		for id, pages := 2, int(tx.Size())/size; id < pages; id++ { // after the two root pages
			page, err := tx.Page(id)
			if err != nil {
				return err
			}
			if page.Type == "free" {
				continue
			}
			id += page.OverflowCount
			start := file[page.ID*size:]
			if id >= pages || binary.NativeEndian.Uint64(start) != uint64(page.ID) ||
				page.Type == "leaf" && !soundLeaf(start[:(1+page.OverflowCount)*size]) ||
				page.Type == "freelist" && !soundFreeList(start, page.Count, pages) {
				return fmt.Errorf("%w: page %d is broken", ErrDamaged, page.ID)
			}
		}
		return nil
	})
}

// soundFreeList reports whether the page numbers that follow a page's header all exist.
func soundFreeList(page []byte, count, pages int) bool {
	for i := range count {
		if binary.NativeEndian.Uint64(page[16+8*i:]) >= uint64(pages) {
			return false
		}
	}
	return true
}

// soundLeaf reports whether all keys and values lie within a leaf:
//
//	leaf    = id (8) | type (2) | count (2) | further pages (4) | elements | keys and values
//	element = flags (4) | key's offset from here (4) | its length (4) | the value's (4)
//	bucket  = root page (8) | sequence (8) | a leaf, if the root is 0
func soundLeaf(leaf []byte) bool {
	const leafType, bucketFlag, unit = 2, 1, 16
	order := binary.NativeEndian
	if len(leaf) < unit || order.Uint16(leaf[8:]) != leafType || len(leaf) < unit*(1+int(order.Uint16(leaf[10:]))) {
		return false
	}
	for i := range int(order.Uint16(leaf[10:])) {
		element := leaf[unit*(1+i):]
		start := int64(order.Uint32(element[4:])) + int64(order.Uint32(element[8:]))
		end := start + int64(order.Uint32(element[12:]))
		if end > int64(len(element)) {
			return false
		}
		bucket := element[start:end]
		if order.Uint32(element)&bucketFlag != 0 && (len(bucket) < unit || order.Uint64(bucket) == 0 && !soundLeaf(bucket[unit:])) {
			return false
		}
	}
	return true
}
