contract: |
  Returns the great-circle distance in kilometres between two [latitude, longitude] points
  in degrees, on a sphere of radius 6371 km.
patchable: [distance.py]
function: {module: distance.py, name: distance_km}
public: checks/public.jsonl
hidden: checks/hidden.jsonl
tolerance: 0.001
