package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/xfetch/xfetch/httpcache"
)

// listLimit is the length of a list, unless limit= gives another.
const listLimit = 50

// AdminPaths are those that [Admin] serves.
var AdminPaths = []string{"/purge", "/routes", "/stored", "/record"}

// Admin returns the operator's API, which docs/proxy.md describes. It checks no credentials.
func Admin(cache *httpcache.Cache, routes *Routes) http.Handler {
	a := admin{cache, routes}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /purge", a.purge)
	mux.HandleFunc("GET /routes", a.listRoutes)
	mux.HandleFunc("GET /stored", a.listStored)
	mux.HandleFunc("GET /record", a.record)
	return mux
}

type admin struct {
	cache  *httpcache.Cache
	routes *Routes
}

type purged struct {
	Dropped int    `json:"dropped"`
	Error   string `json:"error,omitempty"`
}

func (a admin) purge(w http.ResponseWriter, r *http.Request) {
	selection, err := readSelection(r, "soft")
	if err != nil {
		refuse(w, err)
		return
	}
	purge := a.cache.PurgeSelected
	if r.Form.Has("soft") {
		purge = a.cache.SoftPurgeSelected
	}
	switch dropped, err := purge(r.Context(), selection); {
	case errors.Is(err, httpcache.ErrPurgeTarget):
		refuse(w, err)
	case err != nil:
		reply(w, http.StatusBadGateway, purged{dropped, "purged on this node; Redis has not been reached yet, and will be tried again"})
	default:
		reply(w, http.StatusOK, purged{Dropped: dropped})
	}
}

func (a admin) listRoutes(w http.ResponseWriter, r *http.Request) {
	limit, err := readLimit(r)
	if err != nil {
		refuse(w, err)
		return
	}
	reply(w, http.StatusOK, map[string][]RouteCounts{"routes": a.routes.Busiest(limit)})
}

type storedList struct {
	Total     int              `json:"total"`
	Responses []storedResponse `json:"responses"`
}

// storedResponse has its times in whole seconds.
type storedResponse struct {
	Status               int               `json:"status"`
	Bytes                int               `json:"bytes"`
	Age                  int64             `json:"age"`
	TTL                  int64             `json:"ttl"`
	StaleWhileRevalidate int64             `json:"stale_while_revalidate,omitempty"`
	StaleIfError         int64             `json:"stale_if_error,omitempty"`
	Fresh                bool              `json:"fresh"`
	Public               bool              `json:"public"`
	PerUser              bool              `json:"per_user"`
	Header               map[string]string `json:"header"`
}

func (a admin) listStored(w http.ResponseWriter, r *http.Request) {
	limit, badLimit := readLimit(r)
	selection, err := readSelection(r, "limit")
	if err := cmp.Or(badLimit, err); err != nil {
		refuse(w, err)
		return
	}
	newest, total, err := a.cache.Stored(selection, limit)
	if err != nil {
		refuse(w, err)
		return
	}
	list := storedList{total, []storedResponse{}}
	for _, s := range newest {
		header := map[string]string{}
		for name, lines := range s.Header {
			if len(lines) > 0 {
				header[name] = strings.Join(lines, ", ")
			}
		}
		list.Responses = append(list.Responses, storedResponse{
			Status: s.Status, Bytes: s.Bytes, Age: int64(s.Age.Seconds()), TTL: int64(s.ExpiresIn.Seconds()),
			StaleWhileRevalidate: int64(s.StaleWhileRevalidate.Seconds()), StaleIfError: int64(s.StaleIfError.Seconds()),
			Fresh: s.ExpiresIn > 0, Public: s.Public, PerUser: s.PerUser, Header: header,
		})
	}
	reply(w, http.StatusOK, list)
}

func (a admin) record(w http.ResponseWriter, r *http.Request) {
	if status, text := Record(w, r, a.cache); status != http.StatusOK {
		reply(w, status, map[string]string{"error": text})
	}
}

func readLimit(r *http.Request) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(listLimit)))
	if err != nil || limit < 0 {
		return 0, errors.New("limit must be a whole number")
	}
	return limit, nil
}

// refuse answers in the form that Caddy's admin API has for errors.
func refuse(w http.ResponseWriter, err error) {
	reply(w, http.StatusBadRequest, map[string]string{"error": err.Error()})
}

func reply[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(body) // fails only if the client has gone
}
