kind: Snippet
name: spatial-join
description: Count the points that fall in each polygon.
environment: geo
mode: guide
code: |
  import geopandas as gpd
  from shapely import Point, box

  # Read real layers with gpd.read_file(), and bring both into one coordinate system first.
  zones = gpd.GeoDataFrame({"zone": ["a", "b"]}, geometry=[box(0, 0, 1, 1), box(1, 0, 2, 1)], crs=4326)
  points = gpd.GeoDataFrame(geometry=[Point(0.2, 0.5), Point(0.7, 0.5), Point(1.5, 0.5)], crs=4326)
  points.to_crs(zones.crs).sjoin(zones, predicate="within")["zone"].value_counts().to_dict()
