package core

// preview is a part of a flight's result, which its readers may see before it ends.
type preview[V any] struct {
	shown chan struct{} // closed once value is set
	value V
}

func (f *Flight[K, V]) previewSlot() *preview[V] {
	if f.preview.Load() == nil {
		f.preview.CompareAndSwap(nil, &preview[V]{shown: make(chan struct{})})
	}
	return f.preview.Load()
}

// Show gives the flight's readers a preview. Its loader may call it once. A reader must
// ask [Core.Superseded] before it uses one, since an invalidation may have come first.
func (f *Flight[K, V]) Show(value V) {
	p := f.previewSlot()
	p.value = value
	close(p.shown)
}

// Shown is closed once there is a preview.
func (f *Flight[K, V]) Shown() <-chan struct{} { return f.previewSlot().shown }

// Preview may be called once Shown is closed.
func (f *Flight[K, V]) Preview() V { return f.preview.Load().value }
