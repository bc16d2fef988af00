package uplink

import "testing"

func TestRoutePrefixDoesNotCountAgainstATopic(t *testing.T) {
	aws, _ := Profile("aws-iot")
	for topic, fits := range map[string]bool{
		"$aws/rules/store/1/2/3/4/5/6/7/8":   true,
		"$aws/rules/store/1/2/3/4/5/6/7/8/9": false,
		"$aws/other/store/1/2/3/4/5/6":       false,
		"$aws/rules/store":                   true,
	} {
		if err := aws.checkTopic([]byte(topic)); (err == nil) != fits {
			t.Errorf("%s: got %v, want it to fit: %v", topic, err, fits)
		}
	}
}
