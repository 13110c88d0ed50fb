kind: Environment
name: default
description: >-
  General-purpose Python for data analysis, statistics, machine learning on tables, forecasting, charts,
  spreadsheets, Word, PowerPoint and PDF documents, images, OCR, XML, HTML and web requests.
instructions: >-
  Write code as for a notebook. Inputs are in the working folder under their own names, and files that you write there
  are kept. Charts are saved as PNG files.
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
  - fpdf2 # with what code for fpdf 1.7 needs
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
  - ipython
  - pyarrow<18 # later releases need numpy 2, and do not declare it
  - duckdb<2 # models write for the API of 1.x
  - xlrd
  - odfpy
  - pyxlsb
  - pypdf<7 # 7 refuses the usual way to stamp a page
  - pdfplumber
  - pypdfium2
  - pdf2image
  - pycryptodome<4 # PyPDF2, for protected files
  - sympy
  - networkx
  - xgboost-cpu
  - wordcloud
  - markdown
  - chardet
  - cloudpickle
  - graphviz
  - html5lib # pandas.read_html
  - nest-asyncio
  - pytest
  - qrcode
  - rapidfuzz
  - sqlalchemy
  - weasyprint
system_packages:
  - default-jre-headless # tabula-py
  - tesseract-ocr # pytesseract
  - tesseract-ocr-ara
  - tesseract-ocr-chi-sim
  - tesseract-ocr-deu
  - tesseract-ocr-fra
  - tesseract-ocr-hin
  - tesseract-ocr-ita
  - tesseract-ocr-jpn
  - tesseract-ocr-kor
  - tesseract-ocr-nld
  - tesseract-ocr-por
  - tesseract-ocr-rus
  - tesseract-ocr-spa
  - libreoffice-writer-nogui # docx2pdf
  - libreoffice-calc-nogui
  - libreoffice-impress-nogui
  - poppler-utils # pdf2image
  - g++ # cmake
  - make # cmake
  - graphviz # also brings Pango, for weasyprint
  - libharfbuzz-subset0 # weasyprint
  - curl
  - file
  - git
  - jq
  - locales
  - sqlite3
  - unzip
  - zip
  - fonts-dejavu-core
  - fonts-liberation # the metrics of Arial and Times New Roman, for Word documents
  - fonts-crosextra-carlito # the metrics of Calibri, for slides and sheets
  - fonts-wqy-microhei # Chinese, Japanese and Korean labels
  - fonts-lohit-deva # Hindi
  - fonts-tlwg-loma-ttf # Thai
  - fonts-symbola # emoji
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
