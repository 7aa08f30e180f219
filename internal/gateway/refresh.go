package gateway

import (
	"fmt"

	"github.com/xfetch/xfetch/xfetch"
)

// ParseRefresh reads the setting "refresh". Empty is the default.
func ParseRefresh(name string) (xfetch.Refresh, error) {
	switch name {
	case "", "adaptive":
		return xfetch.Adaptive, nil
	case "classic":
		return xfetch.Classic, nil
	case "never":
		return xfetch.Never, nil
	}
	return 0, fmt.Errorf("%q is not adaptive, classic or never", name)
}
