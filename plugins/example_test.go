package plugins_test

import (
	"fmt"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/plugins"
)

func ExampleLoad() {
	wasm, _ := plugins.Stock("threshold")
	stuffy, err := plugins.Load(plugins.Spec{Name: "stuffy", WASM: wasm, Config: []byte(`{"field":"co2","above":1000}`)})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer stuffy.Close()

	for _, payload := range []string{`{"co2":1200}`, `{"co2":600}`, `{"co2":"high"}`} {
		verdict, err := stuffy.Handle(&core.Message{Topic: []byte("site/air"), Payload: []byte(payload)}, &stage.Call{})
		fmt.Println(verdict == stage.Pass, err)
	}
	// Output:
	// true <nil>
	// false <nil>
	// false field "co2" is a string, not a number
}
