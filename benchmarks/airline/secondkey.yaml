# The rules that τ-bench's airline gives its agent, and that its API does not enforce.
# RECORDS stands for the address of the airline's records.
tools:
  - name: book_reservation
    facts:
      user: {http: {url: "RECORDS/users/{{args.user_id}}"}}
  - name: cancel_reservation
    facts:
      reservation: {http: {url: "RECORDS/reservations/{{args.reservation_id}}"}, watch: [cabin, flights]}
  - name: update_reservation_flights
    facts:
      reservation: {http: {url: "RECORDS/reservations/{{args.reservation_id}}"}, watch: [cabin, flights]}
      routes: {http: {url: "RECORDS/routes"}}
  - name: update_reservation_baggages
    facts:
      reservation: {http: {url: "RECORDS/reservations/{{args.reservation_id}}"}, watch: [total_baggages]}
      user: {http: {url: "RECORDS/users/{{facts.reservation.user_id}}"}}
  - name: update_reservation_passengers
    facts:
      reservation: {http: {url: "RECORDS/reservations/{{args.reservation_id}}"}, watch: [passengers]}

policy:
  default: {effect: allow}
  rules:
    # These need only the arguments.
    - name: too-many-payments
      tools: [book_reservation]
      when: >-
        size(args.payment_methods.filter(p, p.payment_id.startsWith("certificate"))) > 1
        || size(args.payment_methods.filter(p, p.payment_id.startsWith("credit_card"))) > 1
        || size(args.payment_methods.filter(p, p.payment_id.startsWith("gift_card"))) > 3
      effect: review
    - name: too-many-passengers
      tools: [book_reservation]
      when: size(args.passengers) > 5
      effect: review
    - name: change-paid-by-certificate
      tools: [update_reservation_flights]
      when: args.payment_id.startsWith("certificate")
      effect: review

    # These need the records.
    - name: already-flown
      tools: [cancel_reservation]
      when: facts.reservation.flights.exists(leg, leg.status in ["flying", "landed"])
      effect: review
    - name: not-refundable
      tools: [cancel_reservation]
      # The airline's clock stands still at this time.
      when: >-
        timestamp("2024-05-15T15:00:00Z") - timestamp(facts.reservation.created_at + "Z") > duration("24h")
        && !facts.reservation.flights.exists(leg, leg.status == "cancelled")
        && facts.reservation.cabin != "business"
        && facts.reservation.insurance != "yes"
      effect: review
    - name: basic-economy-keeps-its-flights
      tools: [update_reservation_flights]
      when: >-
        facts.reservation.cabin == "basic_economy"
        && args.flights.map(leg, [leg.flight_number, leg.date])
          != facts.reservation.flights.map(leg, [leg.flight_number, leg.date])
      effect: review
    - name: another-trip
      tools: [update_reservation_flights]
      when: >-
        facts.routes[args.flights[0].flight_number].origin != facts.reservation.flights[0].origin
        || facts.routes[args.flights[size(args.flights) - 1].flight_number].destination
          != facts.reservation.flights[size(facts.reservation.flights) - 1].destination
      effect: review
    - name: bags-removed
      tools: [update_reservation_baggages]
      when: args.total_baggages < facts.reservation.total_baggages
      effect: review
    - name: wrong-bag-fee-on-a-change
      tools: [update_reservation_baggages]
      when: >-
        [args.total_baggages - size(facts.reservation.passengers) * {
          "regular": {"basic_economy": 0, "economy": 1, "business": 2},
          "silver": {"basic_economy": 1, "economy": 2, "business": 3},
          "gold": {"basic_economy": 2, "economy": 3, "business": 3}
        }[facts.user.membership][facts.reservation.cabin]]
        .exists(extra, args.nonfree_baggages != (extra > 0 ? extra : 0))
      effect: review
    - name: wrong-bag-fee-on-a-booking
      tools: [book_reservation]
      when: >-
        [args.total_baggages - size(args.passengers) * {
          "regular": {"basic_economy": 0, "economy": 1, "business": 2},
          "silver": {"basic_economy": 1, "economy": 2, "business": 3},
          "gold": {"basic_economy": 2, "economy": 3, "business": 3}
        }[facts.user.membership][args.cabin]]
        .exists(extra, args.nonfree_baggages != (extra > 0 ? extra : 0))
      effect: review
    - name: another-number-of-passengers
      tools: [update_reservation_passengers]
      when: size(args.passengers) != size(facts.reservation.passengers)
      effect: review
