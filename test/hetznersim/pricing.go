package hetznersim

import "fmt"

const (
	vatPercent      = 19
	includedTraffic = 20 << 40
	// billedHours is the number of hours after which the monthly price caps the bill.
	billedHours      = 624
	primaryIPv4Cents = 50
)

type money struct {
	Net   string `json:"net"`
	Gross string `json:"gross"`
}

// euros takes hundredths of a cent, the precision of hourly prices.
func euros(n int) money {
	gross := n * (100 + vatPercent)
	return money{
		Net:   fmt.Sprintf("%d.%04d000000", n/1e4, n%1e4),
		Gross: fmt.Sprintf("%d.%06d0000000000", gross/1e6, gross%1e6),
	}
}

type priceJSON struct {
	Location string `json:"location"`
	Hourly   money  `json:"price_hourly,omitzero"`
	Monthly  money  `json:"price_monthly"`
}

type typePriceJSON struct {
	priceJSON
	IncludedTraffic int64 `json:"included_traffic"`
	PerTB           money `json:"price_per_tb_traffic"`
}

func prices(monthlyCents int, locationNames []string) []priceJSON {
	hourly, monthly := euros((100*monthlyCents+billedHours-1)/billedHours), euros(100*monthlyCents)
	return convert(locationNames, func(name string) priceJSON { return priceJSON{name, hourly, monthly} })
}

func monthlyOnly(cents int) []priceJSON {
	return convert(everywhere, func(name string) priceJSON { return priceJSON{Location: name, Monthly: euros(100 * cents)} })
}

// typePrices doubles the price in Singapore, so that a client that ignores the
// location is caught.
func typePrices(monthlyCents int, locationNames []string) []typePriceJSON {
	perTB := euros(1e4)
	return convert(prices(monthlyCents, locationNames), func(p priceJSON) typePriceJSON {
		if p.Location == "sin" {
			p = prices(2*monthlyCents, []string{"sin"})[0]
		}
		return typePriceJSON{p, includedTraffic, perTB}
	})
}

type pricedTypeJSON struct {
	entry
	Prices []typePriceJSON `json:"prices"`
}

type pricedIPJSON struct {
	Type   string      `json:"type"`
	Prices []priceJSON `json:"prices"`
}

func pricingRoutes(r router) {
	pricing := envelope{
		"currency":      "EUR",
		"vat_rate":      fmt.Sprintf("%d.000000", vatPercent),
		"image":         envelope{"price_per_gb_month": euros(143)},
		"volume":        envelope{"price_per_gb_month": euros(572)},
		"server_backup": envelope{"percentage": "20.0000000000"},
		"floating_ip":   envelope{"price_monthly": euros(3e4)},
		"floating_ips":  []pricedIPJSON{{"ipv4", monthlyOnly(300)}, {"ipv6", monthlyOnly(100)}},
		"primary_ips":   []pricedIPJSON{{"ipv4", prices(primaryIPv4Cents, everywhere)}, {"ipv6", prices(0, everywhere)}},
		"server_types": convert(serverTypes, func(t serverType) pricedTypeJSON {
			return pricedTypeJSON{t.entry, typePrices(t.monthlyCents, t.locations)}
		}),
		"load_balancer_types": convert(loadBalancerTypes, func(t loadBalancerType) pricedTypeJSON {
			return pricedTypeJSON{t.entry, typePrices(t.monthlyCents, everywhere)}
		}),
	}
	r["GET /pricing"] = func(*call) (reply, error) { return okReply(envelope{"pricing": pricing}) }
}
