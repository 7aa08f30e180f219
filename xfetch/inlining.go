package xfetch

// Generic code is compiled in the package that instantiates it, and there the
// compiler inlines a function of a package that is only imported indirectly just
// if a direct import has inlined it before. This instantiation makes that true of
// every small helper in the engine, which is worth a quarter of a hit's time.
// The linker drops it.
var _ = New[string, struct{}]
