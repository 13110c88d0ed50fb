kind: Environment
name: default
description: >-
  General-purpose Python for data analysis, statistics, machine learning on tables, forecasting, charts,
  spreadsheets, Word, PowerPoint and PDF documents, images, OCR, XML, HTML and web requests.
instructions: >-
  Read inputs from the folder in INPUT_DIR. Write results to the working directory, which is OUTPUT_DIR.
  plt.show() saves the chart as a PNG. Packages cannot be installed during a run.
packages:
  - boto3
  - botocore
  - numpy==1.26.0
  - pandas
  - scikit-learn
  - statsmodels
  - tabulate
  - matplotlib
  - seaborn
  - plotly<7 # later releases refuse kaleido 0.2
  - folium
  - kaleido==0.2.1 # 1.x needs a whole browser beside it
  - PyPDF2
  - pdfminer.six # the maintained pdfminer; the release under the old name has no high_level
  - openpyxl
  - xlsxwriter
  - python-docx==1.1.2
  - python-pptx
  - tabula-py
  - docx2pdf
  - Pillow
  - pytesseract
  - reportlab
  - fpdf
  - xmltodict
  - html2text
  - pyyaml
  - lxml
  - requests
  - beautifulsoup4
  - urllib3
  # datetime is the standard library's; the distribution of that name is unrelated.
  - prophet
  - pytrends
  - cryptography
  - pydantic
  - cmake
  - replicate
system_packages:
  - default-jre-headless # tabula-py
  - tesseract-ocr # pytesseract
  - libreoffice-writer-nogui # docx2pdf
  - g++ # cmake
  - make # cmake
  - fonts-dejavu-core
  - fonts-liberation # the metrics of Arial and Times New Roman, for Word documents
  - fonts-wqy-microhei # Chinese, Japanese and Korean labels
preload: [numpy, pandas, matplotlib.pyplot]
preload_on_use:
  - openpyxl
  - plotly.express
  - scipy.stats
  - seaborn
  - sklearn.cluster
  - sklearn.ensemble
  - sklearn.linear_model
  - sklearn.model_selection
check: |
  import io
  import matplotlib.pyplot as plt
  import pandas as pd
  pd.read_csv(io.StringIO("a,b\n1,2\n3,4")).plot.bar()
  plt.savefig("check.png")
