package accesslog_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/xfetch/xfetch/sim/accesslog"
)

func ExampleRead() {
	file := strings.NewReader(`time,method,url,wait
2024-03-15T12:00:00.750Z,GET,/prices?eur,80
2024-03-15T12:00:00.250Z,GET,/prices?eur,120
2024-03-15T12:00:01.100Z,POST,/cart,30
2024-03-15T12:00:0
`)
	log, err := accesslog.Read(context.Background(), file, accesslog.Options{DurationField: "wait", DurationUnit: "ms"})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, r := range log.Requests {
		fmt.Println(r.At, log.Keys[r.Key], r.LoadMicros)
	}
	fmt.Println("other methods:", log.OtherMethods)
	fmt.Printf("skipped: %d, first on line %d\n", log.Skipped, log.FirstSkippedLine)
	// Output:
	// 0s /prices?eur 120000
	// 500ms /prices?eur 80000
	// other methods: 1
	// skipped: 1, first on line 5
}
