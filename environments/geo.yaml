kind: Environment
name: geo
description: GIS work on shapefiles, GeoJSON and GeoPackage. Spatial joins, buffers, overlays, areas and reprojection.
instructions: Project to a metric system, as with to_crs(estimate_utm_crs()), before measuring lengths or areas.
packages: [geopandas>=1, pyproj, shapely, matplotlib]
preload: [geopandas]
check: |
  import geopandas, shapely
  square = geopandas.GeoDataFrame(geometry=[shapely.box(2, 48, 2.01, 48.01)], crs="EPSG:4326")
  square.to_file("square.gpkg")
  area = geopandas.read_file("square.gpkg").to_crs(square.estimate_utm_crs()).area[0]
  assert 800_000 < area < 850_000
