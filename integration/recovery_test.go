package integration_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/stretchr/testify/assert"
)

// Both frameworks end the body after a panic as if it were whole, and write no status.
func TestHalfPageUnderRecoveryMiddlewareIsNotStored(t *testing.T) {
	for name, build := range map[string]func(func(http.ResponseWriter)) http.Handler{
		"gin": func(render func(http.ResponseWriter)) http.Handler {
			gin.SetMode(gin.TestMode)
			router := gin.New()
			router.Use(gin.RecoveryWithWriter(io.Discard))
			router.GET("/", func(c *gin.Context) { render(c.Writer) })
			return router
		},
		"echo": func(render func(http.ResponseWriter)) http.Handler {
			router := echo.New()
			router.Logger.SetOutput(io.Discard)
			router.Use(middleware.Recover())
			router.GET("/", func(c echo.Context) error { render(c.Response()); return nil })
			return router
		},
	} {
		for kind, halves := range map[string][2]string{
			"":                 {"<html><body>a", "b</body></html>"},
			"text/html":        {"<!doctype html><html><body>a", "b</body></html>"},
			"application/json": {`{"items":[{},`, `{}]}`},
			"application/xml":  {"<urlset><url/>", "</urlset>"},
		} {
			calls := 0
			cached := cachedRouter(t, build(func(w http.ResponseWriter) {
				w.Header().Set("Cache-Control", "max-age=60")
				if kind != "" {
					w.Header().Set("Content-Type", kind)
				}
				_, _ = io.WriteString(w, halves[0])
				if calls++; calls == 1 {
					panic("a nil map")
				}
				_, _ = io.WriteString(w, halves[1])
			}))
			assert.Equal(t, halves[0], bodyOf(cached, "/", nil), "%s, %s: as with no cache", name, kind)
			for range 2 {
				assert.Equal(t, halves[0]+halves[1], bodyOf(cached, "/", nil), "%s, %s", name, kind)
			}
			assert.Equal(t, 2, calls)
		}
	}
}
