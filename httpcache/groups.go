package httpcache

import "github.com/dunglas/httpsfv"

// groupsIn returns the groups that a Cache-Groups or Cache-Group-Invalidation field names
// (RFC 9875). A name without its quotes is taken too: the origin's meaning is plain, and
// to ignore it would leave responses outdated. A field that is no list is ignored whole
// (RFC 9651 §4.2).
func groupsIn(lines []string) (groups []string) {
	if len(lines) == 0 {
		return nil
	}
	list, err := httpsfv.UnmarshalList(lines)
	if err != nil {
		return nil
	}
	for _, member := range list {
		item, _ := member.(httpsfv.Item)
		switch name := item.Value.(type) {
		case string:
			groups = append(groups, name)
		case httpsfv.Token:
			groups = append(groups, string(name))
		}
	}
	return groups
}

// groupTag is the tag of one site's group. Sites that use the same name share nothing.
func groupTag(host, group string) string { return hashedTag('g', host, group, "") }
