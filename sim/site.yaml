# The site file of `python -m sim --plant`.
places:
  south-aisle: {polygon: [[-4, -3.9], [4, -3.9], [4, -2.4], [-4, -2.4]]}
  lab: {polygon: [[3, 2.6], [5.9, 2.6], [5.9, 3.9], [3, 3.9]], private: true}
  boiler: {x: -3, y: -3, yaw_deg: -90}
  pump: {x: -1, y: -3, yaw_deg: -90}
  gearbox: {x: 1, y: -3, yaw_deg: -90}
  fire-point: {x: 3, y: -3, yaw_deg: -90}

checks:
  boiler-pressure: {place: boiler, ask: "What does the boiler's gauge read, in bar?", type: dial, min: 2, max: 6}
  boiler-lamp: {place: boiler, ask: "Is the round fault lamp lit?", type: boolean, expect: false}
  pump-pressure: {place: pump, ask: "What does the pump's gauge read, in bar?", type: dial, min: 2, max: 4}
  belt-guard: {place: pump, ask: "Is the yellow guard fitted over the belt?", type: boolean, expect: true}
  oil-temperature: {place: gearbox, ask: "What does the oil thermometer read, in °C?", type: dial, max: 80}
  extinguishers: {place: fire-point, ask: "How many fire extinguishers are there?", type: integer, expect: 2}
